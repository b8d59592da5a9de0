"""dataset=catalogs: one unit of work for each of the user's catalogues."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scatflow.core.catalog import Catalog
from scatflow.core.errors import ScatflowError, require
from scatflow.core.hashing import file_digest
from scatflow.datasets.catalogs.config import CatalogsConfig
from scatflow.datasets.catalogs.layout import dataset_geometry
from scatflow.datasets.catalogs.matching import catalog_labels
from scatflow.datasets.labels import Labels
from scatflow.datasets.source import Source
from scatflow.formats.catalog_columns import Frame
from scatflow.formats.catalogs import read_catalog, stack_size
from scatflow.formats.tables import matching_files
from scatflow.mesh.selection import OMEGA_M_NAMES
from scatflow.summaries.catalogs.config import CatalogSummaryConfig
from scatflow.summaries.catalogs.summarizer import CatalogSummarizer, frame_of

READER_VERSION = 1


@dataclass(frozen=True, eq=False)
class StoredCatalog:
    path: Path
    index: int | None  # in a stack
    content: str  # the file's hash
    names: dict[str, str]
    frame: Frame | None
    omega_m: float | None  # its own cosmology's, which scales the velocities of a box

    def __len__(self) -> int:
        return 1

    def fingerprint(self) -> Any:
        return [READER_VERSION, self.content, self.index, self.names, self.frame, self.omega_m]

    def load(self) -> Iterator[Catalog]:
        catalog = read_catalog(self.path, self.names, self.frame, index=self.index)
        if self.omega_m is not None:
            catalog = replace(catalog, attrs={**catalog.attrs, "Omega_m": self.omega_m})
        yield catalog


def catalog_source(config: CatalogsConfig, summary: CatalogSummaryConfig, device: str) -> Source:
    entries = [(path, index) for path in _catalog_files(config) for index in _indices(path)]
    labels = catalog_labels(config, [path for path, _ in entries])
    names = config.columns.stated()
    frame: Frame | None = None
    if config.box or config.volume:
        frame = "cartesian"
    elif config.ra or config.dec:
        frame = None if "x" in names else "sky"
    first = read_catalog(entries[0][0], names, frame, index=entries[0][1])
    geometry, notes = dataset_geometry(config, first)
    summarizer = CatalogSummarizer(summary, geometry, device, config.randoms, names)

    contents = {path: file_digest(path) for path in dict(entries)}
    moving = config.box is not None and config.rsd and first.velocities is not None
    own_omega_m = (_omega_m(labels) if moving else None) or [None] * len(entries)
    frame = "cartesian" if first.sky is None else frame_of(geometry)
    units = [
        StoredCatalog(path, index, contents[path], names, frame, own_omega_m[row])
        for row, (path, index) in enumerate(entries)
    ]
    provenance = {"files": config.files, "theta": config.theta, "notes": [*labels.notes, *notes]}
    return Source(units, summarizer, labels.groups, labels.theta, labels.names, None, provenance)


def _catalog_files(config: CatalogsConfig) -> list[Path]:
    """A folder or a glob may also catch the parameters and the randoms."""
    if config.files is None:
        raise ScatflowError("dataset.files must name the catalogues: a file, a folder or a glob")
    others = (config.theta, config.groups, config.randoms, config.window, config.veto)
    skipped = {Path(other).expanduser().resolve() for other in others if other is not None}
    paths = [p.absolute() for p in matching_files(config.files) if p.resolve() not in skipped]
    require(paths, f"{config.files} matches no file besides the parameters and the randoms")
    return paths


def _indices(path: Path) -> list[int | None]:
    count = stack_size(path)
    require(count != 0, f"{path} is empty")
    return [None] if count is None else list(range(count))


def _omega_m(labels: Labels) -> list[float | None] | None:
    # In lower case, omega_m is as often Ωm h².
    found = [
        i for i, name in enumerate(labels.names) if name.lower() in OMEGA_M_NAMES and name[0] == "O"
    ]
    if not found or labels.theta is None:
        return None
    values = labels.theta[:, found[0]]
    return values.tolist() if np.all((values > 0) & (values <= 1)) else None
