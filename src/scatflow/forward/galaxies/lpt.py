"""Gaussian initial conditions and second-order Lagrangian perturbation theory."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from scatflow.forward.galaxies.cosmology import Cosmology
from scatflow.forward.galaxies.lattice import Lattice


@dataclass(frozen=True, eq=False)
class Displacements:
    """Ψ1 and Ψ2, shape (points, 3): matter from q lies at q + D1 Ψ1 + D2 Ψ2."""

    first: NDArray
    second: NDArray

    def combine(self, first: float | NDArray, second: float | NDArray) -> NDArray:
        return np.float32(first) * self.first + np.float32(second) * self.second

    def offsets(self, cosmology: Cosmology, a: float) -> NDArray:
        return self.combine(cosmology.growth(a), cosmology.second_growth(a))

    def velocities(self, cosmology: Cosmology, a: float) -> NDArray:
        """Peculiar velocities in km/s."""
        rate = cosmology.conformal_hubble(a)
        return self.combine(
            rate * cosmology.growth_rate(a) * cosmology.growth(a),
            rate * cosmology.second_growth_rate(a) * cosmology.second_growth(a),
        )


def linear_modes(cosmology: Cosmology, lattice: Lattice, *, rng: Generator) -> NDArray:
    """Draw the modes of the linear overdensity, extrapolated to today."""
    # |k|² is a whole number of squared fundamentals, so a short table holds every amplitude.
    fundamental = 2 * np.pi / lattice.box
    shell = np.rint(lattice.k_squared / fundamental**2).astype(np.int32)
    power = cosmology.linear_power(fundamental * np.sqrt(np.arange(1, shell.max() + 1)))
    amplitude = np.sqrt(np.append(0, power) / lattice.cell**3).astype(np.float32)
    noise = lattice.to_modes(rng.standard_normal(lattice.shape, dtype=np.float32))
    return noise * (amplitude[shell] * (lattice.inverse_k_squared > 0))


def displacements(modes: NDArray, lattice: Lattice) -> Displacements:
    """Solve ∇·Ψ1 = −δ, and ∇·Ψ2 = the sum of the principal minors of the tidal tensor."""
    potential = modes * lattice.inverse_k_squared
    xx, yy, zz, xy, xz, yz = (
        lattice.to_values(potential * (lattice.k[i] * lattice.k[j]))
        for i, j in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
    )
    minors = lattice.to_modes(xx * yy + (xx + yy) * zz - xy**2 - xz**2 - yz**2)
    return Displacements(
        _gradient(potential, lattice), _gradient(-minors * lattice.inverse_k_squared, lattice)
    )


def _gradient(modes: NDArray, lattice: Lattice) -> NDArray:
    return np.stack([lattice.to_values(modes * (1j * k)).ravel() for k in lattice.k], axis=1)
