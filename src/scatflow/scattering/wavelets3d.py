"""Oriented spline wavelets, defined in Fourier space. Frequencies are in radians per cell."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scatflow.core.resources import available_cores
from scatflow.scattering.plan import Filters, Shape

FINEST_CUTOFF = 4 * math.pi / 3
TABLE_STEPS = 2**15  # linear interpolation is then as good as float32
NEGLIGIBLE = 1e-12  # set to zero, so that no product is a slow subnormal number


def cutoff(scale_index: int, Q: int) -> float:
    """The wavelet of this scale is zero beyond twice this frequency."""
    return FINEST_CUTOFF * 2 ** (-scale_index / Q)


def support(shape: Shape, k_cut: float) -> Shape:
    """How many wavenumbers along each axis a wavelet reaches: odd, or the whole axis."""
    return tuple(min(side, 2 * int(k_cut * side / math.pi) + 1) for side in shape)


def spline_filters(shape: Shape, k_cut: float, directions: NDArray, width: float) -> Filters:
    """The wavelets of one scale, summed over their aliases."""
    sides, box = np.array(shape), np.array(support(shape, k_cut))
    # A box that takes the whole axis starts opposite the wavelet's peak, where it is weakest.
    peaks = np.rint(directions * k_cut * sides / (4 * math.pi)) * (box == sides)
    filters = Filters.zeros(tuple(box), peaks - box // 2)

    # Unlike the cosine itself, the cosine of half the angle is a smooth argument at both poles.
    half_cosines = np.minimum(np.arange(TABLE_STEPS + 2) / TABLE_STEPS, 1)
    angular = np.exp(-((2 * np.arccos(half_cosines) / width) ** 2))
    angular[angular < NEGLIGIBLE] = 0
    steps = 2 * math.pi / (sides * k_cut)

    def fill(index: int) -> None:
        corner, direction = filters.starts[index], directions[index]
        _fill(filters.padded[index], box[2], corner, sides, steps, direction, angular)

    with ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(fill, range(len(directions))))
    return filters


@njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
def _fill(
    out: NDArray,
    depth: int,
    corner: NDArray,
    sides: NDArray,
    steps: NDArray,
    direction: NDArray,
    angular: NDArray,
) -> None:
    """Add every wavenumber inside the wavelet's support to its place in the box."""
    reach_x, reach_y = int(2 / steps[0]), int(2 / steps[1])
    for i in range(-reach_x, reach_x + 1):
        for j in range(-reach_y, reach_y + 1):
            x, y = i * steps[0], j * steps[1]
            room = 4 - x * x - y * y
            place_x, place_y = (i - corner[0]) % sides[0], (j - corner[1]) % sides[1]
            if room <= 0 or place_x >= out.shape[0] or place_y >= out.shape[1]:
                continue
            reach_z = int(math.sqrt(room) / steps[2])
            place_z = (-reach_z - corner[2]) % sides[2]
            for k in range(-reach_z, reach_z + 1):
                z = k * steps[2]
                radius = math.sqrt(x * x + y * y + z * z)
                if radius > 0 and place_z < depth:
                    cosine = (x * direction[0] + y * direction[1] + z * direction[2]) / radius
                    position = math.sqrt(abs(1 + cosine) / 2) * TABLE_STEPS
                    below = np.uint32(position)
                    slope = angular[below + 1] - angular[below]
                    radial = 1.5 * (_cubic_spline(radius) - _cubic_spline(2 * radius))
                    value = radial * (angular[below] + (position - below) * slope)
                    out[place_x, place_y, place_z] += value
                place_z = place_z + 1 if place_z + 1 < sides[2] else 0


@njit(inline="always")
def _cubic_spline(x: float) -> float:
    outer, inner = 2 - x if x < 2 else 0.0, 1 - x if x < 1 else 0.0
    return (outer * outer * outer - 4 * inner * inner * inner) * (1 / 6)
