"""Periodic lognormal convergence maps with a given spectrum."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from scatflow.formats.maps_grid import ARCMIN, MapGrid, frequencies
from scatflow.forward.lensing.limber import interpolate

VERSION = 1

# The lowest convergence, as a fraction of the empty beam's: no line of sight is quite empty.
EMPTINESS = 0.5


def simulate_map(spectrum: NDArray, empty_beam: float, grid: MapGrid, *, rng: Generator) -> NDArray:
    """Return κ = κ0 (exp(g − var g / 2) − 1), unmasked, with g a Gaussian field.

    `spectrum` is C_ℓ at `limber.MULTIPOLES`. The correlation function of g is ln(1 + ξ / κ0²),
    which gives κ the correlation function ξ of that spectrum on this very grid.
    """
    side = grid.pixel * ARCMIN
    multipoles = frequencies(grid.shape) / side
    # The map's mean stands for all the modes larger than the map.
    multipoles[0, 0] = np.pi / (side * np.sqrt(np.prod(grid.shape)))
    correlation = fft.irfft2(interpolate(spectrum, multipoles) / side**2, grid.shape)
    floor = EMPTINESS * empty_beam
    gaussian_correlation = np.log1p(correlation / floor**2)
    amplitude = np.sqrt(np.maximum(fft.rfft2(gaussian_correlation).real, 0))
    gaussian = fft.irfft2(amplitude * fft.rfft2(rng.standard_normal(grid.shape)), grid.shape)
    return floor * np.expm1(gaussian - gaussian_correlation[0, 0] / 2)
