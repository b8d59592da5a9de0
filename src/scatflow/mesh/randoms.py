"""The randoms that trace a survey, and the expected density n̄ that goes with them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from scatflow.core.catalog import Catalog
from scatflow.core.errors import ScatflowError, require
from scatflow.core.resources import require_memory
from scatflow.core.seeds import stream
from scatflow.mesh.geometry import Survey
from scatflow.mesh.selection import cut_on_sky, in_survey, subset, total_weight
from scatflow.mesh.sky import comoving_distance, directions, to_sky

DRAWN = 4_000_000
BYTES_PER_RANDOM = 120
FEWEST = 0.75  # of the survey's stated number; with fewer, the shot noise would be another


@dataclass(frozen=True)
class RadialProfile:
    """A weighted redshift histogram, with Scott's rule for its bins."""

    redshifts: NDArray  # bin edges
    volumes: NDArray  # of the survey out to each edge
    counts: NDArray

    @classmethod
    def of(cls, catalog: Catalog, survey: Survey, f_sky: float) -> "RadialProfile":
        z = _redshifts(catalog)
        require(np.ptp(z) > 0, f"every object of {catalog.name} has the same redshift")
        counts, edges = np.histogram(z, np.histogram_bin_edges(z, "scott"), weights=catalog.weights)
        distances = comoving_distance(edges, survey.omega_m, survey.h)
        return cls(edges, 4 * np.pi / 3 * f_sky * distances**3, counts)

    @property
    def density(self) -> NDArray:
        return self.counts / np.diff(self.volumes)

    def bin_of(self, catalog: Catalog) -> NDArray:
        return np.searchsorted(self.redshifts[1:-1], _redshifts(catalog), side="right")


@dataclass(frozen=True)
class Matched:
    """Randoms for one catalogue."""

    randoms: Catalog  # with positions and n̄
    galaxy_nbar: NDArray | None  # None where it is unknown


class PlacedRandoms:
    """Randoms whose positions are the same for every catalogue."""

    def __init__(self, survey: Survey, catalog: Catalog) -> None:
        self.survey, self.catalog = survey, catalog
        self._profile: RadialProfile | None = None
        if survey.randoms_nbar:
            if catalog.nbar is None:
                raise ScatflowError(f"{catalog.name} lacks the n̄ (NZ) column that training used")
            self._density = catalog.nbar
        if not survey.cartesian:
            self._profile = RadialProfile.of(catalog, survey, sky_fraction(catalog, survey))
            bins = self._profile.bin_of(catalog)
            if survey.randoms_nbar:
                self._binned = np.bincount(bins, self._density) / np.maximum(np.bincount(bins), 1)
            else:
                self._binned = self._profile.density
                self._density = self._binned[bins]
        elif not survey.randoms_nbar:
            self._density = self._cartesian_density()

    def match(self, galaxies: Catalog) -> Matched:
        stored = self.survey.randoms_nbar
        scale = 1.0 if stored else total_weight(galaxies) / total_weight(self.catalog)
        galaxy_nbar = galaxies.nbar if stored else None
        if galaxy_nbar is None and self._profile is not None:
            galaxy_nbar = scale * self._binned[self._profile.bin_of(galaxies)]
        elif not stored and self.survey.volume is not None:
            galaxy_nbar = np.full(len(galaxies), scale * self._density[0])
        return Matched(replace(self.catalog, nbar=scale * self._density), galaxy_nbar)

    def _cartesian_density(self) -> NDArray:
        assert self.catalog.positions is not None
        if self.survey.volume is None:
            return neighbour_density(self.catalog.positions, self.catalog.weights)
        low, high = self.survey.volume
        volume = np.prod(np.subtract(high, low))
        return np.full(len(self.catalog), total_weight(self.catalog) / volume)


class AngularRandoms:
    """Randoms that keep their directions and take each catalogue's redshift distribution."""

    def __init__(self, survey: Survey, catalog: Catalog, f_sky: float) -> None:
        self.survey, self.f_sky = survey, f_sky
        # Distances are handed out in rising order, so the directions must be in no order.
        self.catalog = subset(
            catalog, stream(survey.seed, "randoms order").permutation(len(catalog))
        )
        assert self.catalog.sky is not None
        self._directions = np.ascontiguousarray(directions(*self.catalog.sky.T[:2]).T)
        self._quantiles = (np.arange(len(catalog)) + 0.5) / len(catalog)

    def match(self, galaxies: Catalog) -> Matched:
        profile = RadialProfile.of(galaxies, self.survey, self.f_sky)
        below = np.concatenate([[0], np.cumsum(profile.counts)]) / profile.counts.sum()
        cubes = profile.volumes / (4 * np.pi / 3 * self.f_sky)
        distances = np.cbrt(np.interp(self._quantiles, below, cubes))
        randoms = Catalog(
            positions=(self._directions * distances).T,
            weights=self.catalog.weights,
            nbar=np.repeat(profile.density, np.diff(np.searchsorted(self._quantiles, below))),
            name=self.catalog.name,
        )
        return Matched(randoms, profile.density[profile.bin_of(galaxies)])


Randoms = PlacedRandoms | AngularRandoms


def survey_randoms(survey: Survey, catalog: Catalog | None = None) -> Randoms:
    """Ready a catalogue of randoms for a survey, or draw them from its volume or footprint."""
    if catalog is None:
        return _drawn(survey)
    if survey.cartesian or survey.randoms_redshifts:
        require(
            catalog.sky is None or has_redshifts(catalog),
            f"{catalog.name} has no redshifts, unlike the randoms that training used",
        )
        return PlacedRandoms(survey, _thinned(in_survey(catalog, survey), survey))
    if catalog.sky is None and catalog.positions is not None:
        catalog = replace(catalog, sky=to_sky(catalog.positions, survey.omega_m, survey.h))
    catalog = cut_on_sky(catalog, survey.footprint, None)
    return AngularRandoms(survey, _thinned(catalog, survey), sky_fraction(catalog, survey))


def has_redshifts(catalog: Catalog) -> bool:
    return catalog.sky is not None and not np.isnan(catalog.sky[:, 2]).all()


def sky_fraction(randoms: Catalog, survey: Survey) -> float:
    """The stated f_sky, or else the area that the randoms cover."""
    if survey.f_sky is not None:
        return survey.f_sky
    assert randoms.sky is not None
    ra, dec = np.radians(randoms.sky.T[:2])
    per_steradian = neighbour_density(np.stack([ra, np.sin(dec)], axis=-1), randoms.weights)
    mean = np.average(per_steradian, weights=randoms.weights)
    require(mean > 0, f"{randoms.name} is too sparse to give the survey's area; set dataset.f_sky")
    return float(total_weight(randoms) / mean / (4 * np.pi))


def neighbour_density(points: NDArray, weights: NDArray | None) -> NDArray:
    """The density around each point of a Poisson sample, from the others in its cell.

    It is noisy but unbiased. Cells hold about two points, so that few of them straddle an edge.
    """
    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    require((extent > 0).all(), "the randoms have no extent along one axis")
    side = (2 * np.prod(extent, dtype=float) / len(points)) ** (1 / points.shape[1])
    shape = np.ceil(extent / side).astype(int)
    index = np.minimum(((points - low) * (shape / extent)).astype(int), shape - 1)
    cell = np.ravel_multi_index(tuple(index.T), shape)
    others = np.bincount(cell, weights)[cell] - (1 if weights is None else weights)
    return others / np.prod(extent / shape)


def _drawn(survey: Survey) -> Randoms:
    count, rng = survey.n_randoms or DRAWN, stream(survey.seed, "randoms")
    require_memory(count * BYTES_PER_RANDOM, f"{count:,} randoms")
    if survey.volume is not None:
        positions = rng.uniform(*survey.volume, size=(count, 3))
        return PlacedRandoms(survey, Catalog(positions=positions, name="the randoms"))
    if survey.footprint is None:
        raise ScatflowError("this survey needs randoms: give randoms=FILE")
    catalog = Catalog(sky=survey.footprint.draw(count, rng), name="the randoms")
    return AngularRandoms(survey, catalog, survey.f_sky or survey.footprint.f_sky)


def _thinned(catalog: Catalog, survey: Survey) -> Catalog:
    """Keep the survey's number of randoms, because it sets α and so the noise of the field."""
    wanted = survey.n_randoms or len(catalog)
    require(
        len(catalog) >= FEWEST * wanted,
        f"{catalog.name} has {len(catalog)} randoms inside the cuts, but the summaries are "
        f"made with {wanted}; so few would change their noise",
    )
    if len(catalog) <= wanted:
        return catalog
    return subset(catalog, stream(survey.seed, "randoms kept").permutation(len(catalog))[:wanted])


def _redshifts(catalog: Catalog) -> NDArray:
    assert catalog.sky is not None
    return catalog.sky[:, 2]
