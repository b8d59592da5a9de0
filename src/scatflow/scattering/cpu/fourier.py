"""Fourier transforms of eight lines at once, of any length (Stockham's algorithm).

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
    """Return (length, passes, then radix and remaining length per pass) and the roots of unity."""
    passes, rest = [], length
    # The last pass has no twiddle factors, so the dearest radix goes there.
    for radix in (8, 6, 4, 2, *range(3, length + 1, 2)):
        # 4 × 4 beats 8 × 2.
        while rest % radix == 0 and not (radix == 8 and rest % 32 == 16 and rest % 3):
            rest //= radix
            passes += [radix, rest]
    roots = np.exp(2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return np.array([length, len(passes) // 2, *passes]), roots


@inner
def transform_line(source: Any, target: Any, plan: Any, spare: Any) -> None:
    """Set target[x] = Σ source[k] exp(2πi kx/n). They may be one line; `spare` holds three."""
    steps, roots = plan
    length, passes = steps[0], steps[1]
    if passes == 0:
        target[0] = source[0]
    stride = np.intp(1)
    for index in range(passes):
        radix, rest = steps[2 + 2 * index], steps[3 + 2 * index]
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
            _odd_radix(source, out, rest, stride, roots, radix, at(spare, 2 * length))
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
            a, b, c, d, e, f = x[0], x[gap], x[2 * gap], x[3 * gap], x[4 * gap], x[5 * gap]
            y0, y4, y2 = _three(a + d, c + f, e + b)
            y3, y1, y5 = _three(a - d, c - f, e - b)
            if p:
                y1, y2, y3 = y1 * roots[turn], y2 * roots[2 * turn], y3 * roots[3 * turn]
                y4, y5 = y4 * roots[4 * turn], y5 * roots[5 * turn]
            y[0], y[stride], y[2 * stride] = y0, y1, y2
            y[3 * stride], y[4 * stride], y[5 * stride] = y3, y4, y5


@inner
def _radix8(source: Any, target: Any, rest: int, stride: int, roots: Any) -> None:
    gap = rest * stride
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, 8 * turn + q)
            a, b, c, d = x[0], x[gap], x[2 * gap], x[3 * gap]
            e, f, g, h = x[4 * gap], x[5 * gap], x[6 * gap], x[7 * gap]
            y0, y2, y4, y6 = _four(a + e, b + f, c + g, d + h)
            a, b, c, d = a - e, (b - f) * splat(SIN_45), c - g, (d - h) * splat(SIN_45)
            if p:
                y2, y4, y6 = y2 * roots[2 * turn], y4 * roots[4 * turn], y6 * roots[6 * turn]
            y[0], y[2 * stride], y[4 * stride], y[6 * stride] = y0, y2, y4, y6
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
    source: Any, target: Any, rest: int, stride: int, roots: Any, radix: int, folded: Any
) -> None:
    """A direct sum, quartered by the symmetries of sine and cosine."""
    gap, half = rest * stride, radix >> 1
    length = gap * radix
    for p in range(rest):
        turn = p * stride
        for q in range(stride):
            x, y = at(source, turn + q), at(target, radix * turn + q)
            first = whole = x[0]
            for j in range(half):
                a, b = x[(j + 1) * gap], x[(radix - j - 1) * gap]
                folded[2 * j], folded[2 * j + 1] = a + b, times_i(a - b)
                whole = whole + (a + b)
            y[0] = whole
            # Two frequencies at a time keep the multipliers busy.
            for pair in range((half + 1) >> 1):
                k = min(2 * pair + 1, half - 1)
                even1 = even2 = first
                odd1 = odd2 = as_complex(splat(0.0))
                angle1 = angle2 = 0
                for j in range(half):
                    angle1, angle2 = angle1 + k * gap, angle2 + (k + 1) * gap
                    angle1 = angle1 - length if angle1 >= length else angle1
                    angle2 = angle2 - length if angle2 >= length else angle2
                    a, b, root1, root2 = (
                        folded[2 * j],
                        folded[2 * j + 1],
                        roots[angle1],
                        roots[angle2],
                    )
                    even1, odd1 = even1 + a * splat(root1.real), odd1 + b * splat(root1.imag)
                    even2, odd2 = even2 + a * splat(root2.real), odd2 + b * splat(root2.imag)
                y[k * stride], y[(radix - k) * stride] = even1 + odd1, even1 - odd1
                y[(k + 1) * stride], y[(radix - k - 1) * stride] = even2 + odd2, even2 - odd2
            if p:
                for k in range(1, radix):
                    y[k * stride] = y[k * stride] * roots[k * turn]
