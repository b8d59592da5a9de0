"""Kymatio's Morlet wavelets and Gaussian average, evaluated only where they are not zero."""

import math

import numpy as np
from numpy.typing import NDArray

from scatflow.scattering.plan import Filters, Shape

REACH = 6.5  # standard deviations, beyond which a Gaussian is below 1e-9
KYMATIO_PI = 3.1415  # as in its normalisation
NEGLIGIBLE = 2e-7  # of a filter's peak: the rounding error of Kymatio's own filters


def angles(L: int) -> list[float]:
    """The direction of each wavelet's oscillation, in radians from the first axis."""
    return [(int(L / 2 - 1) - index) * math.pi / L for index in range(L)]


def filter_paths(J: int) -> list[tuple[int, int]]:
    """(scale of the wavelet, octaves by which its input is subsampled) for a whole bank."""
    return [(j, level) for j in range(J) for level in range(max(j, 1))]


def morlet_bank(shape: Shape, J: int, L: int) -> list[Filters]:
    """Filters for a padded map, in the order of `filter_paths`."""
    bank = []
    for j in range(J):
        spectra = np.stack([_morlet(shape, j, angle, slant=4 / L) for angle in angles(L)])
        spectra[np.abs(spectra) < NEGLIGIBLE * spectra.max()] = 0
        for level in range(max(j, 1)):
            values = _centred(spectra, level)
            filters = Filters.zeros((1, *values.shape[1:]), L)
            filters.values[:, 0] = values
            bank.append(filters)
    return bank


def averaging_weights(cells: NDArray, J: int) -> list[NDArray]:
    """For each subsampling of the padded map, the weights that give its low-passed average.

    `cells` weighs the pixels of Kymatio's output. Low-passing, subsampling, unpadding and
    averaging are all linear, so together they are one weighted sum.
    """
    coarse = np.pad(cells / cells.sum(), 1)
    shape = tuple(side << J for side in coarse.shape)
    low_pass = np.fft.fft2(_gabor(shape, 0.8 * 2 ** (J - 1), 0, 0, 1)).real
    weights = []
    for level in range(J):
        repeats = 2 ** (J - level)
        spread = np.tile(np.fft.fft2(coarse), (repeats, repeats))
        weights.append(
            np.fft.ifft2(spread * np.fft.ifftshift(_centred(low_pass, level))).real.copy()
        )
    return weights


def _centred(spectra: NDArray, level: int) -> NDArray:
    """The frequencies that remain after subsampling `level` times, from the most negative."""
    rows, columns = (np.arange(n >> level) - (n >> level) // 2 for n in spectra.shape[-2:])
    return spectra[..., rows[:, None], columns]


def _morlet(shape: Shape, j: int, angle: float, slant: float) -> NDArray:
    sigma, frequency = 0.8 * 2**j, 0.75 * math.pi / 2**j
    wave, envelope = (_gabor(shape, sigma, angle, k, slant) for k in (frequency, 0))
    return np.fft.fft2(wave - envelope * (wave.sum() / envelope.sum())).real.astype(np.float32)


def _gabor(shape: Shape, sigma: float, angle: float, frequency: float, slant: float) -> NDArray:
    """A plane wave under a Gaussian, wrapped around the map at most five times, as Kymatio does."""
    reach = math.ceil(REACH * sigma / min(slant, 1))
    x, y = np.ix_(*(np.arange(max(-reach, -2 * n), min(reach + 1, 3 * n)) for n in shape))
    along = x * math.cos(angle) + y * math.sin(angle)
    across = y * math.cos(angle) - x * math.sin(angle)
    values = np.exp(1j * frequency * along - (along**2 + (slant * across) ** 2) / (2 * sigma**2))
    wrapped = np.zeros(shape, complex)
    np.add.at(wrapped, (x % shape[0], y % shape[1]), values * slant / (2 * KYMATIO_PI * sigma**2))
    return wrapped
