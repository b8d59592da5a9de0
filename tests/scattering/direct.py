"""Slow evaluations straight from the definitions, and fields to try them on."""

from itertools import combinations, product

import numpy as np
from scipy import fft


def b3(x):
    terms = zip((-2, -1, 0, 1, 2), (1, -4, 6, -4, 1), strict=True)
    return np.where(x < 2, sum(weight * np.abs(x - knot) ** 3 for knot, weight in terms) / 12, 0)


def wavelets(shape, j, directions, width=np.pi / 4):
    """Fourier filters of one scale on the whole grid, in float64."""
    k_cut = 4 * np.pi / 3 * 2.0**-j
    grid = np.stack(np.meshgrid(*(2 * np.pi * fft.fftfreq(n) for n in shape), indexing="ij"), -1)
    filters = np.zeros((len(directions), *shape))
    for alias in product((-1, 0, 1) if 2 * k_cut > np.pi else (0,), repeat=3):
        k = grid + 2 * np.pi * np.array(alias)
        length = np.linalg.norm(k, axis=-1)
        inside = (length > 0) & (length < 2 * k_cut)
        k, length = k[inside], length[inside]
        radial = 1.5 * (b3(length / k_cut) - b3(2 * length / k_cut))
        angle = np.arccos(np.clip(directions @ k.T / length, -1, 1))
        filters[:, inside] += radial * np.exp(-((angle / width) ** 2))
    return filters


def scattering3d(field, wst):
    """S0, S1 and S2 with the settings of `wst`, from full-resolution float64 convolutions."""
    scales = range(wst.J * wst.Q)
    bank = [wavelets(field.shape, i / wst.Q, wst.orientations, wst.width) for i in scales]

    def convolve(values, filters):
        return np.abs(fft.ifftn(fft.fftn(values) * filters, axes=(1, 2, 3)))

    def moments(moduli):
        return np.stack([(moduli**p).mean(axis=(-3, -2, -1)) for p in wst.exponents])

    field = field.astype(float)
    first = [convolve(field, filters) for filters in bank]
    S2 = np.empty((len(wst.exponents), len(bank) * (len(bank) - 1) // 2, 10, 10))
    for pair, (i1, i2) in enumerate(combinations(scales, 2)):
        for index, modulus in enumerate(first[i1]):
            S2[:, pair, index] = moments(convolve(modulus, bank[i2]))
    return moments(np.abs(field)), np.stack([moments(moduli) for moduli in first], 1), S2


def kymatio_maps(maps, J=3, L=8):
    """Kymatio's coefficients before they are averaged over space."""
    import kymatio
    import torch

    peer = kymatio.Scattering2D(J=J, shape=maps.shape[-2:], L=L, frontend="torch")
    return peer(torch.from_numpy(np.ascontiguousarray(maps, np.float32))).double().numpy()


def sample_field(kind, shape, rng):
    """White or red noise, a lognormal field, a few points, or galaxies inside a footprint."""
    white = rng.normal(size=shape)
    k = np.sqrt(sum(axis**2 for axis in np.ix_(*map(fft.fftfreq, shape))))
    k.flat[0] = np.inf
    red = fft.ifftn(fft.fftn(white) / k**1.5).real
    red /= red.std()
    points = np.zeros(shape)
    points.flat[rng.choice(points.size, 12, replace=False)] = 1
    radius = np.sqrt(sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, n) for n in shape))))
    return {
        "white": white,
        "red": red,
        "lognormal": np.exp(1.5 * red),
        "shot": rng.poisson(0.01, shape) - 0.01,
        "points": points,
        "survey": (rng.poisson(0.3 * np.exp(red - 0.5)) - 0.3) * (radius < 0.6),
    }[kind].astype(np.float32)
