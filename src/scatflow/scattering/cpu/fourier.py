"""Fourier transforms of a vector of lines at once, of any length (Stockham's algorithm).

A library transform makes a pass over memory per axis, and the filter and the modulus each need
another. These lines stay in the first-level cache, where `kernel` does all of that to them.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.scattering.cpu.lanes import as_complex, at, inner, splat, times_i

SIN_45, SIN_60 = np.sin(np.pi / 4), np.sin(np.pi / 3)
COS_72, SIN_72 = np.cos(2 * np.pi / 5), np.sin(2 * np.pi / 5)
COS_144, SIN_144 = np.cos(4 * np.pi / 5), np.sin(4 * np.pi / 5)


@cache
def line_plan(length: int) -> tuple[NDArray, NDArray]:
    """Return the schedule of a transform and the roots of unity that it needs.

    The schedule is the length, the number of passes, and for each pass its radix, the length that
    remains, and where `_odd_radix` finds its table among the roots.
    """
    passes, rest, turns = [], length, np.arange(length) / length
    # The last pass has no twiddle factors, so the dearest radix goes there.
    for radix in (8, 6, 4, 2, *range(3, length + 1, 2)):
        # Radices 6 and 8 read their input twice, so they cannot be the only pass of a transform
        # in place. And 4 × 4 beats 8 × 2.
        while rest % radix == 0 and not (
            radix == length in (6, 8) or (radix == 8 and rest % 32 == 16 and rest % 3)
        ):
            rest //= radix
            passes += [radix, rest, len(turns)]
            if radix % 2 and radix > 5:
                j = np.arange(1, radix // 2 + 1)
                k = np.minimum(j[::2], j[-1] - 1)[:, None, None] + (0, 1)
                turns = np.append(turns, k * j[:, None] % radix / radix)
    roots = np.exp(2j * np.pi * turns).astype(np.complex64)
    return np.array([length, len(passes) // 3, *passes]), roots


@inner
def transform_line(source: Any, target: Any, plan: Any, spare: Any) -> None:
    """Set target[x] = Σ source[k] exp(2πi kx/n). They may be one line; `spare` holds three."""
    steps, roots = plan
    length, passes = steps[0], steps[1]
    if passes == 0:
        target[0] = source[0]
    stride = np.intp(1)
    for index in range(passes):
        radix, rest = steps[2 + 3 * index], steps[3 + 3 * index]
        out = target if index == passes - 1 else at(spare, (index & 1) * length)
        if radix == 4:
            _radix4(source, out, rest, stride, roots)
        elif radix == 8:
            _radix8(source, out, rest, stride, roots)
        elif radix == 6:
            _radix6(source, out, rest, stride, roots)
        elif radix == 2:
            _radix2(source, out, rest, stride, roots)
        elif radix == 3:
            _radix3(source, out, rest, stride, roots)
        elif radix == 5:
            _radix5(source, out, rest, stride, roots)
        else:
            table, folded = at(roots, steps[4 + 3 * index]), at(spare, 2 * length)
            for p in range(rest):
                x, y = at(source, p * stride), at(out, radix * p * stride)
                _odd_radix(x, y, rest * stride, stride, radix, table, folded)
                for k in range(1, radix if p else 0):
                    for q in range(k * stride, (k + 1) * stride):
                        y[q] = y[q] * roots[k * p * stride]
        source = out
        stride *= radix


@inner
def _radix2(source: Any, target: Any, rest: int, stride: int, roots: Any) -> None:
    gap = rest * stride
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, 2 * turn + q)
            a, b = x[0], x[gap]
            y[0] = a + b
            y[stride] = (a - b) * roots[turn] if p else a - b


@inner
def _radix3(source: Any, target: Any, rest: int, stride: int, roots: Any) -> None:
    gap = rest * stride
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, 3 * turn + q)
            y0, y1, y2 = _three(x[0], x[gap], x[2 * gap])
            if p:
                y1, y2 = y1 * roots[turn], y2 * roots[2 * turn]
            y[0], y[stride], y[2 * stride] = y0, y1, y2


@inner
def _radix4(source: Any, target: Any, rest: int, stride: int, roots: Any) -> None:
    gap = rest * stride
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, 4 * turn + q)
            y0, y1, y2, y3 = _four(x[0], x[gap], x[2 * gap], x[3 * gap])
            if p:
                y1, y2, y3 = y1 * roots[turn], y2 * roots[2 * turn], y3 * roots[3 * turn]
            y[0], y[stride], y[2 * stride], y[3 * stride] = y0, y1, y2, y3


@inner
def _radix5(source: Any, target: Any, rest: int, stride: int, roots: Any) -> None:
    gap = rest * stride
    cos1, sin1, cos2, sin2 = splat(COS_72), splat(SIN_72), splat(COS_144), splat(SIN_144)
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, 5 * turn + q)
            a, b, c, d, e = x[0], x[gap], x[2 * gap], x[3 * gap], x[4 * gap]
            sum1, sum2, diff1, diff2 = b + e, c + d, b - e, c - d
            y[0] = a + sum1 + sum2
            even1, odd1 = a + sum1 * cos1 + sum2 * cos2, times_i(diff1 * sin1 + diff2 * sin2)
            even2, odd2 = a + sum1 * cos2 + sum2 * cos1, times_i(diff1 * sin2 - diff2 * sin1)
            y1, y2, y3, y4 = even1 + odd1, even2 + odd2, even2 - odd2, even1 - odd1
            if p:
                y1, y2 = y1 * roots[turn], y2 * roots[2 * turn]
                y3, y4 = y3 * roots[3 * turn], y4 * roots[4 * turn]
            y[stride], y[2 * stride], y[3 * stride], y[4 * stride] = y1, y2, y3, y4


@inner
def _radix6(source: Any, target: Any, rest: int, stride: int, roots: Any) -> None:
    gap = rest * stride
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, 6 * turn + q)
            u = at(x, 3 * gap)
            y0, y4, y2 = _three(x[0] + u[0], x[2 * gap] + u[2 * gap], u[gap] + x[gap])
            if p:
                y2, y4 = y2 * roots[2 * turn], y4 * roots[4 * turn]
            y[0], y[2 * stride], y[4 * stride] = y0, y2, y4
            y3, y1, y5 = _three(x[0] - u[0], x[2 * gap] - u[2 * gap], u[gap] - x[gap])
            if p:
                y1, y3, y5 = y1 * roots[turn], y3 * roots[3 * turn], y5 * roots[5 * turn]
            y[stride], y[3 * stride], y[5 * stride] = y1, y3, y5


@inner
def _radix8(source: Any, target: Any, rest: int, stride: int, roots: Any) -> None:
    gap = rest * stride
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, 8 * turn + q)
            u, two, three = at(x, 4 * gap), 2 * gap, 3 * gap
            y0, y2, y4, y6 = _four(
                x[0] + u[0], x[gap] + u[gap], x[two] + u[two], x[three] + u[three]
            )
            if p:
                y2, y4, y6 = y2 * roots[2 * turn], y4 * roots[4 * turn], y6 * roots[6 * turn]
            y[0], y[2 * stride], y[4 * stride], y[6 * stride] = y0, y2, y4, y6
            b, d = (x[gap] - u[gap]) * splat(SIN_45), (x[three] - u[three]) * splat(SIN_45)
            a, c = x[0] - u[0], x[two] - u[two]
            y1, y3, y5, y7 = _four(a, b + times_i(b), times_i(c), times_i(d) - d)
            if p:
                y1, y3 = y1 * roots[turn], y3 * roots[3 * turn]
                y5, y7 = y5 * roots[5 * turn], y7 * roots[7 * turn]
            y[stride], y[3 * stride], y[5 * stride], y[7 * stride] = y1, y3, y5, y7


@inner
def _three(a: Any, b: Any, c: Any) -> Any:
    even, odd = a - (b + c) * splat(0.5), times_i(b - c) * splat(SIN_60)
    return a + (b + c), even + odd, even - odd


@inner
def _four(a: Any, b: Any, c: Any, d: Any) -> Any:
    odd = times_i(b - d)
    return (a + c) + (b + d), (a - c) + odd, (a + c) - (b + d), (a - c) - odd


@inner
def _odd_radix(
    source: Any, target: Any, gap: int, stride: int, radix: int, table: Any, folded: Any
) -> None:
    """Direct sums without twiddle factors, quartered by the symmetries of sine and cosine."""
    half = radix >> 1
    for q in range(stride):
        x, y = at(source, q), at(target, q)
        first = whole = x[0]
        low, high = at(x, gap), at(x, (radix - 1) * gap)
        for j in range(half):
            a, b = low[0], high[0]
            folded[2 * j], folded[2 * j + 1] = a + b, times_i(a - b)
            whole, low, high = whole + (a + b), at(low, gap), at(high, -gap)
        y[0] = whole
        roots = table
        # Two frequencies at a time keep the multipliers busy.
        for pair in range((half + 1) >> 1):
            even1 = even2 = first
            odd1 = odd2 = as_complex(splat(0.0))
            for j in range(half):
                a, b, root1, root2 = folded[2 * j], folded[2 * j + 1], roots[0], roots[1]
                even1, odd1 = even1 + a * splat(root1.real), odd1 + b * splat(root1.imag)
                even2, odd2 = even2 + a * splat(root2.real), odd2 + b * splat(root2.imag)
                roots = at(roots, 2)
            place = min(2 * pair + 1, half - 1) * stride
            low, high = at(y, place), at(y, radix * stride - place)
            low[0], high[0] = even1 + odd1, even1 - odd1
            low[stride], high[-stride] = even2 + odd2, even2 - odd2
