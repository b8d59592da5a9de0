"""The nine-parameter halo occupation distribution of SimBIG."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import erf

from scatflow.core.catalog import Catalog, Halos
from scatflow.core.errors import ScatflowError
from scatflow.core.resources import require_memory
from scatflow.forward.galaxies import nfw
from scatflow.forward.galaxies.cosmology import Cosmology, mean_concentration
from scatflow.forward.galaxies.lattice import wrap

MASS_BIN = 0.1  # dex; what "at fixed mass" means for assembly bias
BYTES_PER_SATELLITE = 250


@dataclass(frozen=True)
class Hod:
    """The model of Zheng et al. (2007), with assembly, concentration and velocity bias."""

    logM_min: float
    sigma_logM: float
    logM_0: float
    logM_1: float
    alpha: float
    A_bias: float = 0.0
    eta_conc: float = 1.0
    eta_cen: float = 0.0
    eta_sat: float = 1.0

    def occupation(self, log_mass: NDArray, side: NDArray) -> tuple[NDArray, NDArray]:
        """Mean numbers of centrals and satellites; `side` is that of `Hosts`."""
        centrals = 0.5 * (1 + erf((log_mass - self.logM_min) / self.sigma_logM))
        satellites = np.zeros_like(centrals)
        heavy = np.flatnonzero(log_mass > self.logM_0)
        excess = np.maximum(10 ** log_mass[heavy] - 10**self.logM_0, 0) / 10**self.logM_1
        satellites[heavy] = centrals[heavy] * excess**self.alpha * (1 + self.A_bias * side[heavy])
        return centrals + self.A_bias * side * np.minimum(centrals, 1 - centrals), satellites


@dataclass(frozen=True, eq=False)
class Hosts:
    """Halos, with what all their occupations share."""

    halos: Halos
    cosmology: Cosmology

    @cached_property
    def log_mass(self) -> NDArray:
        return np.log10(self.halos.mass, dtype=np.float64)

    @cached_property
    def side(self) -> NDArray:
        """+1 above the median concentration at fixed mass, −1 below it, and 0 on it."""
        side = np.zeros(len(self.halos))
        if self.halos.concentration is None or len(side) == 0:
            return side
        # Dividing by the mean relation removes the trend with mass inside a bin.
        excess = self.halos.concentration / mean_concentration(self.halos.mass, self.halos.redshift)
        bins = (self.log_mass / MASS_BIN).astype(np.int16)
        order = np.argsort(bins, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(bins[order])) + 1):
            side[members] = np.sign(excess[members] - np.median(excess[members]))
        return side

    def populate(self, hod: Hod, streams: Callable[[str], Generator]) -> Catalog:
        """Draw galaxies in real space, centrals first. `streams` gives each step's generator."""
        halos, a = self.halos, 1 / (1 + self.halos.redshift)
        if hod.A_bias != 0 and halos.concentration is None:
            raise ScatflowError("A_bias needs halo concentrations, and these halos have none")
        centrals, satellites = hod.occupation(self.log_mass, self.side)
        require_memory(satellites.sum() * BYTES_PER_SATELLITE, f"{satellites.sum():.2g} satellites")
        central_hosts = np.flatnonzero(streams("centrals").random(len(halos)) < centrals)
        heavy = np.flatnonzero(satellites)
        satellite_hosts = np.repeat(heavy, streams("satellites").poisson(satellites[heavy]))
        hosts = np.concatenate([central_hosts, satellite_hosts])

        mass = halos.mass[satellite_hosts]
        concentration = mean_concentration(mass, halos.redshift)
        radius = nfw.draw_radii(hod.eta_conc * concentration, rng=streams("radii"))
        offset = streams("directions").standard_normal((len(mass), 3))
        length = radius * self.cosmology.virial_radius(mass, a) / np.linalg.norm(offset, axis=1)
        positions = halos.positions.take(hosts, axis=0).astype(np.float64)
        positions[len(central_hosts) :] += offset * length[:, None]

        dispersion = self.cosmology.virial_velocity(halos.mass[hosts], a)
        dispersion[: len(central_hosts)] *= hod.eta_cen
        dispersion[len(central_hosts) :] *= hod.eta_sat * nfw.jeans_dispersion(
            radius, concentration, hod.eta_conc
        )
        motion = streams("velocities").standard_normal((len(hosts), 3)) * dispersion[:, None]
        return Catalog(
            positions=wrap(positions, halos.box),
            velocities=halos.velocities.take(hosts, axis=0) + motion,
            attrs={"centrals": len(central_hosts)},
        )
