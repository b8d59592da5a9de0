"""The table of a dataset, loaded once per process for as long as its files stay the same."""

import glob
from pathlib import Path
from typing import Any

from scatflow.core.errors import require
from scatflow.core.hashing import digest
from scatflow.core.settings import named_paths, with_absolute_paths
from scatflow.core.table import SummaryTable
from scatflow.datasets.filling import source_table
from scatflow.datasets.maps.config import HscChallengeConfig
from scatflow.datasets.table.config import TableConfig
from scatflow.store.tables import is_table, load_table
from scatflow.workflows.settings import Dataset

_LATEST: dict[str, SummaryTable] = {}


def dataset_table(dataset: Dataset, summary: Any, device: str) -> SummaryTable:
    key = digest([type(dataset).__name__, with_absolute_paths(dataset), summary, _stamps(dataset)])
    if key in _LATEST:
        if "computed_rows" in _LATEST[key].provenance:
            _LATEST[key].provenance["computed_rows"] = 0
    else:
        _LATEST.clear()
        _LATEST[key] = _load(dataset, summary, device)
    return _LATEST[key]


def _load(dataset: Dataset, summary: Any, device: str) -> SummaryTable:
    if not isinstance(dataset, TableConfig):
        return source_table(dataset.source(summary, device), device)
    if dataset.x is None or not is_table(dataset.x):
        return dataset.table()
    require(
        dataset == TableConfig(dataset.x),
        f"{dataset.x} is a whole table, so it takes no other dataset settings; "
        "choose from it with infer= and drop_columns=",
    )
    table = load_table(dataset.x)
    table.provenance.pop("computed_rows", None)
    return table


def _stamps(dataset: Dataset) -> list[Any]:
    """Size and time of change of every file that the dataset may read."""
    patterns = [str(Path(path).expanduser()) for path in named_paths(dataset)]
    if isinstance(dataset, HscChallengeConfig) and dataset.x:
        patterns.append(f"{glob.escape(str(Path(dataset.x).expanduser().parent))}/*.npy")
    # Path.glob takes no absolute patterns.
    matches = [m for p in patterns for m in (p, *glob.glob(p, recursive=True))]  # noqa: PTH207
    paths = [path for match in map(Path, matches) for path in (match, *match.rglob("*"))]
    stats = [(str(path), path.stat()) for path in sorted(set(paths)) if path.is_file()]
    return [(name, stat.st_size, stat.st_ctime_ns) for name, stat in stats]
