"""Whatever a user points at, as rows for a model."""

from pathlib import Path

from numpy.typing import NDArray

from scatflow.core.errors import ScatflowError
from scatflow.datasets.table.load import read_rows
from scatflow.evaluation.model import Model
from scatflow.store.tables import is_table, load_table
from scatflow.summaries.restore import restore_summarizer


def read_observations(
    model: Model, path: str, randoms: str | None, device: str
) -> tuple[NDArray, list[str]]:
    """Summary rows, a folder from `summarize`, or raw catalogues or maps; and a name per row."""
    if is_table(path):
        rows = model.rows(load_table(path))
        return rows, _numbered(path, len(rows))
    try:
        x, columns = read_rows(path, width=len(model.table_columns))
        rows = model.rows(x, None if columns is None else list(columns))
        return rows, _numbered(path, len(rows))
    except ScatflowError:
        if model.recipe is None:
            raise
    summarizer = restore_summarizer(model.recipe, device, randoms)
    names: list[str] = []
    x = summarizer(names.append(item.name) or item for item in summarizer.prepare(path))
    return model.rows(x), names


def _numbered(path: str, count: int) -> list[str]:
    name = Path(path).name
    return [name] if count == 1 else [f"row {row} of {name}" for row in range(count)]
