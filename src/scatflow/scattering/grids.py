"""Choosing the grids on which 3D moduli are sampled.

No filter is truncated, so the samples are values of the exact convolution. The only error is
that of averaging over fewer of them, and these rules hold it below 3e-3.
"""

import math

from scatflow.scattering.plan import Filters, Shape, Step
from scatflow.scattering.wavelets3d import is_aliased

# Sampling frequencies, in units of the wavelet's cutoff.
LEAST_RATE = 2.3
MOST_RATE = 8.0
FIRST_ORDER_RATE = 12.0
# Between those two rates, enough samples to average the error away.
SAMPLES = 13_000
REFINEMENT = 1.5  # from one grid to the next, for sparse fields
LEAST_SIDE = 16


def is_tuned(exponents: tuple[float, ...], width: float) -> bool:
    """Whether coarse grids are known to be accurate. Otherwise every cell is used."""
    return min(exponents) >= 0.5 and max(exponents) <= 2 and 0.6 <= width <= 1.2


def first_order_grid(shape: Shape, k_cut: float) -> Shape:
    """Fine enough that the modulus does not alias into the wavelets that follow."""
    return _grid(shape, FIRST_ORDER_RATE * k_cut, 2 * LEAST_SIDE)


def second_order_step(filters: Filters, shape: Shape, k_cut: float, width: float) -> Step:
    """A grid fine enough for the moments alone, backed by finer ones."""
    if is_aliased(k_cut):
        return Step(filters, shape)
    bandwidth = k_cut * max(1, width / (math.pi / 4))

    def at_rate(rate: float) -> Step:
        grid = _grid(shape, min(rate, MOST_RATE) * bandwidth, LEAST_SIDE)
        if grid == shape or rate >= MOST_RATE:
            return Step(filters, grid)
        return Step(filters, grid, finer=at_rate(rate * REFINEMENT))

    wanted = 2 * math.pi * (SAMPLES / math.prod(shape)) ** (1 / 3) / bandwidth
    return at_rate(max(wanted, LEAST_RATE))


def _grid(shape: Shape, frequency: float, least: int) -> Shape:
    sides = (max(least, math.ceil(side * frequency / (2 * math.pi))) for side in shape)
    return tuple(min(side, _fast_length(wanted)) for side, wanted in zip(shape, sides, strict=True))


def _fast_length(least: int) -> int:
    """The next length with no prime factor above 5."""
    length = least
    while pow(30, length.bit_length(), length):
        length += 1
    return length
