"""How a periodic box of galaxies is seen: along one axis, or as a survey of the sky."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree

from scatflow.core.catalog import Catalog
from scatflow.forward.galaxies.cosmology import Cosmology
from scatflow.forward.galaxies.lattice import wrap
from scatflow.forward.galaxies.remap import Cuboid
from scatflow.mesh import sky
from scatflow.mesh.footprint import Footprint

Streams = Callable[[str], Generator]

OUTLINE_POINTS = 181  # per side of the RA/Dec box; at worst 2° apart
OUTLINE_MARGIN = 0.01  # of the greatest distance, for what bulges between those points
VOLUME_PROBES = 20_000


@dataclass(frozen=True)
class BoxView:
    """Redshift space for a distant observer on the z axis."""

    box: float

    def observe(
        self, galaxies: Catalog, cosmology: Cosmology, redshift: float, streams: Streams
    ) -> Catalog:
        positions, velocities = _phase_space(galaxies)
        shifted = positions.copy()
        shift = velocities[:, 2] / cosmology.conformal_hubble(1 / (1 + redshift))
        shifted[:, 2] = wrap(shifted[:, 2] + shift, self.box)
        return Catalog(positions=shifted)


@dataclass(frozen=True)
class Selection:
    """A target number density, in (h/Mpc)³, that is interpolated in redshift and zero outside."""

    redshifts: tuple[float, ...]
    densities: tuple[float, ...]

    def __call__(self, z: NDArray) -> NDArray:
        return np.interp(z, self.redshifts, self.densities, left=0, right=0)


@dataclass(frozen=True)
class SurveyView:
    """A cuboid on the sky, with its edges along east, north and the line of sight."""

    cuboid: Cuboid
    ra: float  # of the cuboid's centre, degrees
    dec: float
    distance: float  # Mpc/h
    footprint: Footprint
    z_range: tuple[float, float]
    collision_angle: float  # arcseconds
    collision_rate: float
    selection: Selection | None = None

    def observe(
        self, galaxies: Catalog, cosmology: Cosmology, redshift: float, streams: Streams
    ) -> Catalog:
        """Return RA, Dec and z of the galaxies that the survey would catch."""
        seen = self._on_sky(galaxies, cosmology, redshift)
        seen = seen[self.footprint.contains(seen[:, 0], seen[:, 1])]
        if self.selection is not None:
            density = len(galaxies) / self.cuboid.box**3
            chance = streams("selection").random(len(seen))
            seen = seen[chance * density < self.selection(seen[:, 2])]
        lost = collided(seen, self.collision_angle, self.collision_rate, rng=streams("collisions"))
        return Catalog(sky=seen[~lost])

    def repeated_share(self, cosmology: Cosmology, *, rng: Generator) -> float:
        """The share of the survey's volume that lies outside the cuboid, in periodic copies."""
        near, far = sky.comoving_distance(self.z_range, cosmology.Omega_m, cosmology.h)
        distances = np.cbrt(rng.uniform(near**3, far**3, VOLUME_PROBES))
        towards = sky.directions(*self.footprint.draw(VOLUME_PROBES, rng).T) @ self._frame
        points = self._observer + towards * distances[:, None]
        return float(np.mean(((points < 0) | (points >= self.cuboid.sides)).any(axis=1)))

    @cached_property
    def _frame(self) -> NDArray:
        """Columns are the cuboid's edge directions on the sky."""
        outwards, east = sky.directions(np.array([self.ra, self.ra + 90]), np.array([self.dec, 0]))
        return np.stack([east, np.cross(outwards, east), outwards], axis=1)

    @cached_property
    def _observer(self) -> NDArray:
        return self.cuboid.sides / 2 - (0, 0, self.distance)

    @cached_property
    def _outline(self) -> NDArray:
        """Directions that cover the RA/Dec box, in the cuboid's frame."""
        spans = (
            np.linspace(*span, OUTLINE_POINTS) for span in (self.footprint.ra, self.footprint.dec)
        )
        ra, dec = np.meshgrid(*spans)
        return sky.directions(ra.ravel(), dec.ravel()) @ self._frame

    def _on_sky(self, galaxies: Catalog, cosmology: Cosmology, redshift: float) -> NDArray:
        """RA, Dec and z within the redshift cut, from every copy of the cuboid that is in view."""
        background = cosmology.Omega_m, cosmology.h
        positions, velocities = _phase_space(galaxies)
        positions = self.cuboid.remap(positions) - self._observer
        # One snapshot stands for every redshift, so its aH turns velocities into shifts.
        shifts = velocities @ self.cuboid.axes / cosmology.conformal_hubble(1 / (1 + redshift))
        near, far = sky.comoving_distance(self.z_range, *background)
        margin = OUTLINE_MARGIN * far + np.linalg.norm(shifts, axis=1).max(initial=0)
        rim = np.concatenate([near * self._outline, far * self._outline])
        low, high = rim.min(axis=0) - margin, rim.max(axis=0) + margin

        seen = []
        for corner in self.cuboid.tiles(low + self._observer, high + self._observer):
            inside = np.arange(len(positions))
            for axis in (2, 1, 0):
                along = positions[inside, axis] + corner[axis]
                inside = inside[(along > low[axis]) & (along < high[axis])]
            points = positions[inside] + corner
            true = np.sqrt(np.einsum("ij,ij->i", points, points))
            apparent = true + np.einsum("ij,ij->i", points, shifts[inside]) / true
            kept = (apparent > near) & (apparent < far)
            seen.append(points[kept] * (apparent[kept] / true[kept])[:, None])
        return sky.to_sky(np.concatenate(seen) @ self._frame.T, *background)


def collided(angles: NDArray, arcseconds: float, rate: float, *, rng: Generator) -> NDArray:
    """Mark one galaxy, at random, in a share `rate` of the pairs closer than `arcseconds`."""
    chord = 2 * np.sin(np.radians(arcseconds / 3600) / 2)
    tree = KDTree(sky.directions(angles[:, 0], angles[:, 1]), balanced_tree=False)
    pairs = tree.query_pairs(chord, output_type="ndarray")
    pairs = pairs[np.lexsort(pairs.T)]  # the tree promises no order
    struck = pairs[rng.random(len(pairs)) < rate]
    lost = np.zeros(len(angles), bool)
    lost[struck[np.arange(len(struck)), rng.integers(2, size=len(struck))]] = True
    return lost


def _phase_space(galaxies: Catalog) -> tuple[NDArray, NDArray]:
    if galaxies.positions is None or galaxies.velocities is None:
        raise ValueError("observing a box needs the galaxies' positions and velocities")
    return galaxies.positions, galaxies.velocities
