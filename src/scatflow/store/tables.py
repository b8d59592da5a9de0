"""A table on disk: plain `.npy` arrays, with the labels in JSON."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from scatflow.core.errors import ScatflowError
from scatflow.core.files import read_versioned_json, write_json, written_aside
from scatflow.core.records import from_record, to_record
from scatflow.core.table import SummaryTable

FORMAT = 1
INDEX = "table.json"
RECIPE_ARRAYS = "recipe.npz"
ARRAYS = ("x", "theta", "groups")


def is_table(path: str | Path) -> bool:
    return (Path(path) / INDEX).is_file()


def save_table(table: SummaryTable, folder: Path) -> None:
    """The index is written last, so a folder that has one is whole."""
    saved = {name: getattr(table, name) for name in ARRAYS if getattr(table, name) is not None}
    for name, values in saved.items():
        with written_aside(folder / f"{name}.npy") as aside:
            np.save(aside, values)
    arrays: dict = {}
    labels = to_record(replace(table, x=table.x[:0], groups=table.groups[:0], theta=None), arrays)
    with written_aside(folder / RECIPE_ARRAYS) as aside:
        np.savez_compressed(aside, **arrays)
    write_json(folder / INDEX, {"format": FORMAT, "arrays": list(saved), "labels": labels})


def load_table(folder: str | Path) -> SummaryTable:
    folder = Path(folder)
    index = read_versioned_json(folder / INDEX, FORMAT)
    try:
        with np.load(folder / RECIPE_ARRAYS) as arrays:
            labels = from_record(SummaryTable, index["labels"], dict(arrays))
        saved = [name for name in ARRAYS if name in index["arrays"]]
        return replace(labels, **{name: np.load(folder / f"{name}.npy") for name in saved})
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ScatflowError(f"the table in {folder} is damaged: {error}") from error
