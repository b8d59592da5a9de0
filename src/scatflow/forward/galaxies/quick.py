"""The quick generator: halos drawn from a mass function and moved by 2LPT.

Each halo draws the linear overdensity of its birthplace from a Gaussian, and takes the cell of that
rank. A mean of (b − 1) σ² makes its large-scale bias b, whatever the width of the Gaussian.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtr

from scatflow.core.catalog import Halos
from scatflow.core.resources import require_memory
from scatflow.forward.galaxies.abundance import abundance
from scatflow.forward.galaxies.cosmology import Cosmology, mean_concentration
from scatflow.forward.galaxies.lattice import Lattice, wrap
from scatflow.forward.galaxies.lpt import displacements

CONCENTRATION_SCATTER = 0.3  # of ln c at fixed mass
# Above the non-linear mass, the less concentrated halos are the more clustered.
CONCENTRATION_CORRELATION = -0.2
# The excursion-set variance 1 − σ²/σ²(M) vanishes for a halo that fills its patch.
LEAST_VARIANCE = 0.3
BYTES_PER_HALO = 120


def quick_halos(
    cosmology: Cosmology,
    modes: NDArray,
    lattice: Lattice,
    redshift: float,
    finder: str,
    min_mass: float,
    *,
    rng: Generator,
) -> Halos:
    """Place halos, heaviest first, in the linear field `modes`. `finder` picks their fit."""
    a = 1 / (1 + redshift)
    fit = abundance(cosmology, redshift, finder, min_mass)
    expected = fit.density_above * lattice.box**3
    require_memory(expected[0] * BYTES_PER_HALO, f"{expected[0]:.2g} halos")
    # The points of a Poisson process in the cumulative count arrive already sorted by mass.
    ranks = np.cumsum(rng.standard_exponential(rng.poisson(expected[0]) + 1))
    ranks = ranks[:-1] * (expected[0] / ranks[-1])
    log_mass = np.interp(np.log(ranks), np.log(expected[-2::-1]), np.log(fit.mass[-2::-1]))
    mass = np.exp(log_mass)

    environment, scatter = rng.standard_normal((2, len(mass)), dtype=np.float32)
    cells = np.empty(len(mass), np.intp)
    for members, radius in _patches(mass, cosmology, lattice):
        window = np.exp(lattice.k_squared * np.float32(-(radius**2) / 10))
        field = lattice.to_values(modes * window).ravel()
        rms = float(field.std() * cosmology.growth(a))
        width = np.sqrt(np.maximum(1 - (rms / fit.sigma) ** 2, LEAST_VARIANCE))
        height = np.interp(log_mass[members], np.log(fit.mass), (fit.bias - 1) * rms)
        height += environment[members] * np.interp(log_mass[members], np.log(fit.mass), width)
        rank = np.minimum(ndtr(height) * field.size, field.size - 1).astype(np.intp)
        cells[members] = np.argsort(field)[rank]

    flow = displacements(modes, lattice)
    within_cell = (rng.random((len(mass), 3), dtype=np.float32) - 0.5) * lattice.cell
    positions = lattice.points(cells) + within_cell + flow.offsets(cosmology, a).take(cells, axis=0)
    deviate = (
        CONCENTRATION_CORRELATION * environment
        + (1 - CONCENTRATION_CORRELATION**2) ** 0.5 * scatter
    )
    return Halos(
        positions=wrap(positions, lattice.box),
        velocities=flow.velocities(cosmology, a).take(cells, axis=0),
        mass=mass,
        box=lattice.box,
        redshift=redshift,
        concentration=mean_concentration(mass, redshift) * np.exp(CONCENTRATION_SCATTER * deviate),
    )


def _patches(mass: NDArray, cosmology: Cosmology, lattice: Lattice) -> list[tuple[slice, float]]:
    """Split falling masses into runs, each with the top-hat radius that smooths its field.

    On the scale of one cell, a cluster would need a rarer peak than the box holds.
    """
    patches = []
    end, radius, limit = len(mass), 0.0, 2 * cosmology.matter_density * lattice.cell**3
    while end > 0:
        start = int(np.count_nonzero(mass[:end] >= limit))
        if start < end:
            patches.append((slice(start, end), radius))
        end, radius, limit = start, float(cosmology.lagrangian_radius(2 * limit)), 8 * limit
    return patches
