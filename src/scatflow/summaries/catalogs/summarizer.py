"""From a galaxy catalogue to one row of summaries."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.catalog import Catalog, Field
from scatflow.core.errors import ScatflowError, require
from scatflow.core.hashing import digest, file_digest
from scatflow.core.resources import require_memory
from scatflow.core.table import Column, Recipe
from scatflow.formats.catalogs import Frame, as_catalog, each_catalog
from scatflow.formats.tables import existing_file
from scatflow.mesh.fields import BoxFields, SurveyFields
from scatflow.mesh.geometry import Geometry, PeriodicBox
from scatflow.mesh.nbodykit_painting import paint_with_nbodykit
from scatflow.mesh.painting import paint
from scatflow.mesh.randoms import survey_randoms
from scatflow.scattering.transform3d import Scattering3D
from scatflow.summaries.catalogs.config import CatalogSummaryConfig
from scatflow.summaries.catalogs.multipoles import Multipoles, bin_edges
from scatflow.summaries.catalogs.recipe import describe_geometry, restore_geometry

ALGORITHM = 1
PAPER_OCTAVES = 6
KEPT_WORKBENCHES = 2
BYTES_PER_CELL = 100  # the meshes of the data and the randoms, their transforms and the harmonics
DENSITY_COLUMNS = (Column("log10_n_gal", "density"), Column("log10_P_shot", "density"))


class CatalogSummarizer:
    """Paints catalogues of one geometry and measures their statistics.

    `randoms` is a survey's randoms, as a file or a catalogue; without it they are drawn.
    `names` maps roles such as `ra` or `weight` to columns, for the files that `prepare` reads.
    """

    def __init__(
        self,
        config: CatalogSummaryConfig,
        geometry: Geometry,
        device: str = "auto",
        randoms: Any = None,
        names: dict[str, str] | None = None,
    ) -> None:
        self.geometry, self.device, self.names = geometry, device, names or {}
        self.grid = geometry.grid(config.k_max)
        cells = " × ".join(map(str, self.grid.shape))
        require_memory(math.prod(self.grid.shape) * BYTES_PER_CELL, f"a mesh of {cells} cells")
        if isinstance(geometry, PeriodicBox):
            require(randoms is None, "a periodic box takes no randoms")
            require(config.fkp is None, "summary.fkp is for surveys, not for periodic boxes")
        if config.J is None and "wst3d" in config.statistics:
            config = replace(config, J=_default_octaves(self.grid.shape, config.Q))
        self.config = config
        self.randoms, self._randoms_digest = randoms, None
        if isinstance(randoms, str | Path):
            self.randoms = existing_file(randoms).resolve()
            self._randoms_digest = file_digest(self.randoms)
        elif randoms is not None:
            self.randoms = as_catalog(randoms, self.names, self._frame, randoms=True)
            self._randoms_digest = digest(self.randoms)
        self._key = digest([self._settings, geometry, self._randoms_digest, self.names, device])
        self._width = len(self.columns)  # also checks the settings against the mesh

    @classmethod
    def from_recipe(
        cls, recipe: Recipe, device: str = "auto", randoms: Any = None
    ) -> "CatalogSummarizer":
        """Rebuild a stored summarizer. One that was made with a randoms file needs one again."""
        settings = recipe.settings
        require(
            settings.get("algorithm") == ALGORITHM,
            f"these summaries were made with algorithm {settings.get('algorithm')}, "
            f"but this scatflow has algorithm {ALGORITHM}",
        )
        try:
            config = CatalogSummaryConfig(**settings["summary"])
            geometry = restore_geometry(settings["geometry"], recipe.arrays)
            names, needs_randoms = dict(settings["names"]), settings["randoms"] is not None
        except (KeyError, TypeError) as error:
            raise ScatflowError(f"the stored summary settings are damaged: {error}") from error
        require(
            randoms is not None or not needs_randoms,
            "these summaries were made with a randoms file; give one with randoms=FILE",
        )
        return cls(config, geometry, device, randoms, names)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self.config).items() if key != "j_min"}

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._workbench.columns

    @property
    def recipe(self) -> Recipe:
        geometry, arrays = describe_geometry(self.geometry)
        settings = {
            "algorithm": ALGORITHM,
            "summary": self._settings,
            "geometry": geometry,
            "mesh": asdict(self.grid),
            "randoms": self._randoms_digest,
            "names": self.names,
        }
        return Recipe("catalog", json.loads(json.dumps(settings)), arrays)

    def prepare(self, raw: Any) -> Iterator[Catalog]:
        """Yield the catalogues in a path, glob, folder, array or catalogue object, or a list."""
        return each_catalog(raw, self.names, self._frame)

    def field(self, catalog: Any) -> Field:
        """The density field that the statistics are measured on."""
        return self._workbench.fields(as_catalog(catalog, self.names, self._frame))

    def __call__(self, inputs: Iterable[Any]) -> NDArray:
        rows = [self._workbench.row(self.field(catalog)) for catalog in inputs]
        return np.array(rows, dtype=float).reshape(-1, self._width)

    @property
    def _frame(self) -> Frame:
        return frame_of(self.geometry)

    @property
    def _workbench(self) -> "_Workbench":
        """Workers unpickle a summarizer for every shard, so what is costly lives in the process."""
        bench = _WORKBENCHES.pop(self._key, None) or _Workbench(self)
        _WORKBENCHES[self._key] = bench
        if len(_WORKBENCHES) > KEPT_WORKBENCHES:
            del _WORKBENCHES[next(iter(_WORKBENCHES))]
        return bench


def frame_of(geometry: Geometry) -> Frame:
    return "cartesian" if isinstance(geometry, PeriodicBox) or geometry.cartesian else "sky"


def _default_octaves(shape: tuple[int, int, int], Q: int) -> int:
    """The paper's J, or the largest that the transform accepts on this mesh."""
    for J in range(PAPER_OCTAVES, 1, -1):
        try:
            Scattering3D(shape, J=J, Q=Q, device="cpu")
        except ScatflowError as error:
            # A lack of memory must not change the statistic.
            if "largest J" not in str(error):
                raise
        else:
            return J
    return 1


class _Workbench:
    """The filters, bins and randoms of one summarizer, each built on first use."""

    def __init__(self, summarizer: CatalogSummarizer) -> None:
        self.summarizer = summarizer
        config, geometry, grid = summarizer.config, summarizer.geometry, summarizer.grid
        self.scattering: Scattering3D | None = None
        self.multipoles: Multipoles | None = None
        if "wst3d" in config.statistics:
            assert config.J is not None
            self.scattering = Scattering3D(
                grid.shape,
                J=config.J,
                Q=config.Q,
                los=geometry.los,
                exponents=tuple(config.exponents),
                width=config.width,
                device=summarizer.device,
            )
        if "multipoles" in config.statistics:
            radial = not isinstance(geometry, PeriodicBox) and geometry.radial
            self.multipoles = Multipoles(grid, bin_edges(grid, config.k_max, config.dk), radial)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        parts = [part.columns for part in (self.scattering, self.multipoles) if part is not None]
        return (*(column for part in parts for column in part), *DENSITY_COLUMNS)

    @cached_property
    def fields(self) -> BoxFields | SurveyFields:
        summarizer = self.summarizer
        config, geometry, randoms = summarizer.config, summarizer.geometry, summarizer.randoms
        painter = paint_with_nbodykit if config.painter == "nbodykit" else paint
        if isinstance(geometry, PeriodicBox):
            return BoxFields(geometry, summarizer.grid, painter)
        if randoms is not None:
            randoms = as_catalog(randoms, summarizer.names, frame_of(geometry), randoms=True)
        return SurveyFields(survey_randoms(geometry, randoms), summarizer.grid, config.fkp, painter)

    def row(self, field: Field) -> NDArray:
        parts = []
        if self.scattering is not None:
            parts.append(self.scattering(field.values).reduced())
        if self.multipoles is not None:
            parts.append(self.multipoles(field).ravel())
        return np.concatenate([*parts, np.log10([field.n_gal, field.shot_noise])])


_WORKBENCHES: dict[str, _Workbench] = {}  # the least recently used first
