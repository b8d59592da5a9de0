"""The one geometry that all the catalogues of a dataset share."""

from dataclasses import replace
from typing import Any

import numpy as np

from scatflow.core.catalog import Catalog
from scatflow.core.errors import ScatflowError, require
from scatflow.datasets.catalogs.config import SKY_SETTINGS, CatalogsConfig
from scatflow.formats.catalog_columns import Frame
from scatflow.formats.catalogs import read_catalog
from scatflow.formats.tables import matching_files
from scatflow.mesh.footprint import Footprint
from scatflow.mesh.geometry import Z_AXIS, Geometry, PeriodicBox, Survey, shell_rim, vector
from scatflow.mesh.randoms import has_redshifts
from scatflow.mesh.selection import REDSHIFT_NAMES, cut_on_sky, stated
from scatflow.mesh.sky import directions, to_cartesian, to_sky

RANDOMS_PER_OBJECT = 40
REDSHIFT_MARGIN = 0.05  # other catalogues may reach a little beyond the first


def dataset_geometry(config: CatalogsConfig, first: Catalog) -> tuple[Geometry, list[str]]:
    """Return the geometry, and notes on what it assumes. `first` stands for all the catalogues."""
    if config.box is not None:
        return _box(config, config.box, first)
    settings: dict[str, Any] = {"omega_m": config.omega_m, "h": config.h, "seed": config.seed}
    if config.los is not None:
        settings["los"] = config.los
    if config.size is not None:
        settings |= {"center": config.center, "size": config.size, "padded": False}
    randoms = None
    if config.randoms is not None:
        frame: Frame | None = "cartesian" if config.volume else None
        names = config.columns.stated()
        randoms = read_catalog(config.randoms, names, frame, randoms=True, strict=False)
    on_sky = any(getattr(config, key) is not None for key in SKY_SETTINGS)
    if config.volume or (
        randoms is not None and randoms.sky is None and first.sky is None and not on_sky
    ):
        survey, notes = _cartesian(config, first, randoms, settings)
    else:
        survey, notes = _sky(config, first, randoms, settings)
    if first.velocities is not None and config.rsd:
        notes.append("Velocities are not used: outside a periodic box, positions are as observed.")
    return survey, notes


def _box(config: CatalogsConfig, size: float, first: Catalog) -> tuple[Geometry, list[str]]:
    own = stated(first, REDSHIFT_NAMES, np.nan)
    require(
        config.redshift is None or not abs(own - config.redshift) > 0.01,
        f"dataset.redshift is {config.redshift}, but {first.name} states {own:g}",
    )
    los = vector(config.los or Z_AXIS)
    box = PeriodicBox(size, los, float(config.redshift or 0), config.omega_m, config.rsd)
    if first.velocities is None or not config.rsd:
        return box, []
    z = box.redshift if np.isnan(own) else own
    return box, [
        f"Positions are moved to redshift space by their velocities, taken as km/s at z = {z:g} "
        "(dataset.redshift; dataset.rsd=false leaves them)."
    ]


def _cartesian(
    config: CatalogsConfig, first: Catalog, randoms: Catalog | None, settings: dict[str, Any]
) -> tuple[Survey, list[str]]:
    settings |= _randoms_settings(config, first, randoms, placed=True)
    if config.volume:
        return Survey.from_volume(config.volume[::2], config.volume[1::2], **settings), []
    assert randoms is not None and randoms.positions is not None
    radial = config.los is None
    note = "The observer is taken to be at the origin; set dataset.los for a distant one."
    survey = Survey.around(randoms.positions, cartesian=True, radial=radial, **settings)
    return survey, [note] if radial else []


def _sky(
    config: CatalogsConfig, first: Catalog, randoms: Catalog | None, settings: dict[str, Any]
) -> tuple[Survey, list[str]]:
    cosmology = config.omega_m, config.h
    footprint = None
    if config.ra or config.dec or config.window or config.veto:
        vetoes = [] if config.veto is None else matching_files(config.veto)
        footprint = Footprint(config.ra, config.dec, config.window, vetoes)
    z_range = None if config.z_range is None else (config.z_range[0], config.z_range[1])

    def cut(catalog: Catalog, z_range: tuple[float, float] | None) -> Catalog:
        if catalog.sky is None and catalog.positions is not None:
            catalog = replace(catalog, sky=to_sky(catalog.positions, *cosmology))
        return cut_on_sky(catalog, footprint, z_range)

    if randoms is None:
        if footprint is None or not (config.window or (config.ra and config.dec)):
            raise ScatflowError(
                "say where the catalogues lie: dataset.box for a periodic box, dataset.randoms or "
                "both dataset.ra and dataset.dec for a survey, or dataset.volume"
            )
        angles, placed = footprint.lattice(), False
    else:
        placed = config.randoms_redshifts == "file" and (
            randoms.sky is None or has_redshifts(randoms)
        )
        randoms = cut(randoms, z_range if placed else None)
        assert randoms.sky is not None
        angles = randoms.sky
    first = cut(first, z_range)
    assert first.sky is not None
    settings |= _randoms_settings(config, first, randoms, placed)
    # SimBIG's mocks state the area of their footprint, which a further cut would change.
    f_sky = config.f_sky or (stated(first, ("fsky", "f_sky"), 0) if footprint is None else 0)
    settings |= {"footprint": footprint, "z_range": z_range, "f_sky": f_sky or None}
    if placed:
        return Survey.around(
            to_cartesian(angles, *cosmology), randoms_redshifts=True, **settings
        ), []
    near, far = first.sky[:, 2].min(), first.sky[:, 2].max()
    margin = REDSHIFT_MARGIN * (far - near)
    reach = z_range or (max(near - margin, 0), far + margin)
    rim = shell_rim(directions(angles[:, 0], angles[:, 1]), reach, *cosmology)
    return Survey.around(rim, **settings), ["Randoms take their redshifts from each catalogue."]


def _randoms_settings(
    config: CatalogsConfig, first: Catalog, randoms: Catalog | None, placed: bool
) -> dict[str, Any]:
    if randoms is None:
        # One significant digit keeps the cache valid when another file becomes the first.
        plenty = int(float(f"{RANDOMS_PER_OBJECT * len(first):.0e}"))
        return {"n_randoms": config.n_randoms or plenty}
    require(
        (config.n_randoms or 0) <= len(randoms),
        f"dataset.n_randoms is {config.n_randoms}, but {randoms.name} has only {len(randoms)}",
    )
    return {
        "n_randoms": config.n_randoms or len(randoms),
        "randoms_nbar": placed and randoms.nbar is not None,
    }
