"""Putting a catalogue into its dataset's geometry: cuts, distances and redshift space."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scatflow.core.catalog import Catalog
from scatflow.core.errors import ScatflowError, require
from scatflow.mesh.footprint import Footprint
from scatflow.mesh.geometry import PeriodicBox, Survey
from scatflow.mesh.sky import expansion_rate, to_cartesian, to_sky

ROUNDING = 1e-6  # float32 positions on a face may miss it by this share of the box
OMEGA_M_NAMES = ("omega_m", "omegam", "om", "om0", "omega0_m")
REDSHIFT_NAMES = ("redshift", "z")


def subset(catalog: Catalog, index: NDArray) -> Catalog:
    arrays = ("positions", "sky", "weights", "velocities", "nbar")
    held = {name: getattr(catalog, name) for name in arrays}
    return replace(catalog, **{name: a[index] for name, a in held.items() if a is not None})


def total_weight(catalog: Catalog) -> float:
    return float(len(catalog) if catalog.weights is None else catalog.weights.sum(dtype=float))


def require_inside(
    positions: NDArray, low: ArrayLike, high: ArrayLike, name: str, where: str
) -> None:
    low, high = np.broadcast_to(low, 3), np.broadcast_to(high, 3)
    inside = np.ones(len(positions), dtype=bool)
    for values, start, end in zip(positions.T, low.tolist(), high.tolist(), strict=True):
        slack = ROUNDING * (end - start)
        inside &= (values >= start - slack) & (values <= end + slack)
    if not inside.all():
        raise ScatflowError(
            f"{np.count_nonzero(~inside)} of {len(inside)} objects of {name} lie outside {where} "
            f"({_span(low, high)}); they span {_span(positions.min(0), positions.max(0))} Mpc/h"
        )


def in_box(catalog: Catalog, box: PeriodicBox) -> NDArray:
    """Return redshift-space positions, which may have crossed a face of the box."""
    positions = catalog.positions
    if positions is None:
        raise ScatflowError(f"{catalog.name} has no Cartesian positions, which a box needs")
    require(len(catalog) and total_weight(catalog) > 0, f"{catalog.name} is empty")
    lowest = np.array([values.min() for values in positions.T])
    highest = np.array([values.max() for values in positions.T])
    # Some codes centre the box on the origin.
    centred = highest.max() <= box.size * (0.5 + ROUNDING) and lowest.min() < -0.25 * box.size
    low = -box.size / 2 if centred else 0.0
    require_inside(positions, low, low + box.size, catalog.name, "the periodic box")
    require(
        len(catalog) < 100 or (highest - lowest).min() > 0.75 * box.size,
        f"{catalog.name} spans only {_span(lowest, highest)} of a periodic box of {box.size:g} "
        "Mpc/h; check dataset.box and the units, or state dataset.volume",
    )
    if catalog.velocities is None or not box.rsd:
        return positions
    z = stated(catalog, REDSHIFT_NAMES, box.redshift)
    rate = expansion_rate(z, stated(catalog, OMEGA_M_NAMES, box.omega_m))
    los = np.array(box.los)
    return positions + np.outer(catalog.velocities @ los * (1 + z) / (100 * rate), los)


def stated(catalog: Catalog, names: tuple[str, ...], default: float) -> float:
    """The catalogue's own value under the first of `names` that it has, in any letter case."""
    attrs = {name.lower(): value for name, value in catalog.attrs.items()}
    return next((attrs[name] for name in names if name in attrs), default)


def cut_on_sky(
    catalog: Catalog, footprint: Footprint | None, z_range: tuple[float, float] | None
) -> Catalog:
    """Drop objects outside a footprint or a range of redshifts. Those without a redshift stay."""
    sky = catalog.sky
    if sky is None:
        raise ScatflowError(f"{catalog.name} has no RA and Dec")
    keep = np.ones(len(sky), dtype=bool)
    if z_range is not None:
        keep &= ~((sky[:, 2] < z_range[0]) | (sky[:, 2] > z_range[1]))
    if footprint is not None:
        keep[keep] = footprint.contains(sky[keep, 0], sky[keep, 1])
    require(keep.any(), f"none of the {len(sky)} objects of {catalog.name} passes the cuts")
    return catalog if keep.all() else subset(catalog, keep)


def in_survey(catalog: Catalog, survey: Survey) -> Catalog:
    """Return the objects that pass the survey's cuts, with Cartesian positions."""
    require(len(catalog) and total_weight(catalog) > 0, f"{catalog.name} is empty")
    if survey.cartesian:
        if catalog.positions is None:
            raise ScatflowError(f"{catalog.name} has no Cartesian positions, unlike this survey")
        if survey.volume is not None:
            require_inside(catalog.positions, *survey.volume, catalog.name, "the stated volume")
        return catalog
    if catalog.sky is None and catalog.positions is not None:
        catalog = replace(catalog, sky=to_sky(catalog.positions, survey.omega_m, survey.h))
    catalog = cut_on_sky(catalog, survey.footprint, survey.z_range)
    assert catalog.sky is not None
    negative = np.count_nonzero(catalog.sky[:, 2] < 0)
    require(
        not negative,
        f"{catalog.name} has {negative} negative redshifts; cut them with dataset.z_range",
    )
    return replace(catalog, positions=to_cartesian(catalog.sky, survey.omega_m, survey.h))


def _span(low: NDArray, high: NDArray) -> str:
    return ", ".join(
        f"{axis} {a:.5g} to {b:.5g}" for axis, a, b in zip("xyz", low, high, strict=True)
    )
