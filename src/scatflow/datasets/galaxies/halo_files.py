"""A user's halo catalogues as a source of halos."""

import glob
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from scatflow.core.catalog import Halos
from scatflow.core.errors import ScatflowError, require
from scatflow.core.hashing import file_digest
from scatflow.datasets.galaxies.config import HalosConfig
from scatflow.datasets.galaxies.mocks import hod_prior, mock_source
from scatflow.datasets.source import Source
from scatflow.formats.halos import halo_files, read_halos
from scatflow.formats.tables import natural_order, read_table
from scatflow.forward.galaxies import priors
from scatflow.forward.galaxies.cosmology import FIDUCIALS, Cosmology
from scatflow.summaries.catalogs.config import CatalogSummaryConfig

PARAMETERS = tuple(field.name for field in fields(Cosmology))


@dataclass(frozen=True)
class StoredSimulation:
    """One snapshot on disk."""

    cosmology: Cosmology
    path: Path
    box: float
    redshift: float

    def fingerprint(self) -> Any:
        content = [file_digest(file) for file in halo_files(self.path)]
        return [self.cosmology, content, self.box, self.redshift]

    def halos(self) -> Halos:
        return read_halos(self.path, self.box, self.redshift)


def halo_file_source(config: HalosConfig, summary: CatalogSummaryConfig, device: str) -> Source:
    paths = _snapshots(config.files)
    cosmologies = _cosmologies(config, len(paths))
    first = read_halos(paths[0], config.box, config.redshift)
    box, redshift = float(first.box), float(first.redshift)
    require(
        first.concentration is not None or hod_prior(config)["A_bias"] == priors.Range(0, 0),
        f"{paths[0]} has no concentrations, which A_bias needs; "
        "set '+dataset.hod_ranges.A_bias=[0,0]'",
    )
    return mock_source(
        config,
        [StoredSimulation(*pair, box, redshift) for pair in zip(cosmologies, paths, strict=True)],
        summary,
        device,
        box=box,
        redshift=redshift,
        cosmology_bounds=_bounds(cosmologies),
        notes=[f"The lightest halo of {paths[0].name} has {first.mass.min():.2g} Msun/h."],
    )


def _snapshots(pattern: str | None) -> list[Path]:
    """Files or folders, with one path for all the pieces of a group_tab."""
    if pattern is None:
        raise ScatflowError("dataset=halos needs dataset.files")
    path = Path(pattern).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    snapshots = {halo_files(match)[0]: match for match in matches}
    require(snapshots, f"no file matches {pattern}")
    return sorted(snapshots.values(), key=natural_order)


def _cosmologies(config: HalosConfig, count: int) -> list[Cosmology]:
    if config.cosmology is not None:
        return [FIDUCIALS[config.cosmology]] * count
    if config.theta is None:
        raise ScatflowError("dataset=halos needs dataset.theta or dataset.cosmology")
    table = read_table(config.theta)
    names = [table.choose(name) for name in PARAMETERS] if table.named else list(table.columns)
    rows = np.stack([table.numbers(name) for name in names], axis=-1)
    if rows.shape == (len(PARAMETERS), 1):
        rows = rows.T
    require(
        rows.shape in ((count, len(PARAMETERS)), (1, len(PARAMETERS))),
        f"{config.theta} has shape {rows.shape}, but {count} halo catalogues need "
        f"{count} rows (or one) of {', '.join(PARAMETERS)}",
    )
    for number, row in enumerate(rows, start=1):
        require(
            np.isfinite(row).all() and (row > 0).all() and row[1] < row[0] <= 1,
            f"row {number} of {config.theta} is no cosmology in the order {', '.join(PARAMETERS)}",
        )
    return [Cosmology(*row) for row in np.broadcast_to(rows, (count, len(PARAMETERS))).tolist()]


def _bounds(cosmologies: list[Cosmology]) -> dict[str, priors.Range]:
    """Table I's bounds if every simulation lies within them, and open sides otherwise."""
    within = all(
        span.low <= getattr(cosmology, name) <= span.high
        for cosmology in cosmologies
        for name, span in priors.COSMOLOGY_PRIOR.items()
    )
    unbounded = dict.fromkeys(PARAMETERS, priors.Range(-np.inf, np.inf))
    return priors.COSMOLOGY_PRIOR if within else unbounded
