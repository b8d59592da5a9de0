"""A table's measurements as one matrix, apart from the columns that only identify its rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import first_few, require
from scatflow.core.resources import require_memory
from scatflow.formats.tables import Table, as_table, plain_name

GROUP_NAMES = (
    *("group", "groups", "group_id", "sim", "simulation", "sim_id", "simid", "simulation_id"),
    *("isim", "lhid", "cosmology", "cosmo", "cosmo_id", "cosmology_id"),
)
IDENTIFIER = re.compile(
    r"|unnamed.*|id|idx|index|level_0|row|no\.?|nr|number|name|label|file|file_?name|path|seed"
    r"|run|mock|reali[sz]ation|.+_(id|idx|number)|(sim|mock|row|run|file|hod)_?(id|index|no|num)"
)
LIKE_A_NUMBER = re.compile(r"\W*\d[\d\W]*([eEdD]\W?\d+)?(\s.*)?|\W*[\d.]+\.\d+\s*[A-Za-z/]+")
MANY = 10  # whole numbers in a row that chance would not put in order


@dataclass(frozen=True, eq=False)
class Numbers:
    values: NDArray  # (rows, columns), float64
    names: tuple[str, ...] | None  # None where the file gives none
    identifiers: dict[str, NDArray]  # the index, id and text columns that were left out
    notes: tuple[str, ...]


def main_array(table: Table, entries: Sequence[str], chosen: Sequence[str] | None) -> Table:
    """Of a file of whole arrays, the first of `entries` or the only one, unless any is chosen."""
    if not table.named or any(table.find(str(name)) for name in chosen or ()):
        return table
    entry = table.find(*entries) or (len(table.columns) == 1 and next(iter(table.columns)))
    if entry and table.columns[entry].ndim > 1:
        return as_table(table.columns[entry], table.name)
    return table


def measurements(
    table: Table, chosen: Sequence[str] | None = None, skip: Collection[str] = ()
) -> Numbers:
    """Take the `chosen` columns, or else every one that is neither an identifier nor in `skip`.

    Leading axes of a plain array are merged into rows, and a column of vectors gives one column
    per component.
    """
    if table.array is not None and table.array.ndim > 2:
        table = as_table(table.array.reshape(-1, table.array.shape[-1]), table.name)
    identifiers = _identifiers(table)
    if chosen:
        keys = [table.choose(str(name)) for name in chosen]
        require(len(set(keys)) == len(keys), f"a column of {table.name} is chosen twice")
    else:
        keys = [key for key in table.columns if key not in identifiers and key not in skip]
    require(keys, f"{table.name} has no column of numbers besides {table.listing}")
    lengths = {len(table.columns[key]) for key in keys}
    require(
        len(lengths) == 1,
        f"the arrays of {table.name} ({table.listing}) differ in length; choose among them by name",
    )
    (rows,) = lengths
    require(rows, f"{table.name} is empty")
    require_memory(16 * sum(table.columns[key].size for key in keys), table.name)
    if table.array is not None and table.array.dtype.kind in "biuf":
        block = table.array.reshape(rows, -1)
        values = np.take(block, list(map(int, keys)), axis=1).astype(float, copy=False)
    else:
        values = np.hstack([table.numbers(key).reshape(rows, -1) for key in keys])
    names = tuple(name for key in keys for name in _components(key, table.columns[key]))
    left_out = {key: column for key, column in identifiers.items() if key not in keys}
    note = f"Left out of {table.name} as an index, id or name: column {first_few(list(left_out))}."
    notes = (note,) if left_out and not chosen else ()
    return Numbers(np.asarray(values), names if table.named else None, left_out, notes)


def _components(key: str, column: NDArray) -> list[str]:
    return [key] if column.ndim == 1 else [f"{key}_{i}" for i in range(column[0].size)]


def _identifiers(table: Table) -> dict[str, NDArray]:
    found = {}
    for position, (key, column) in enumerate(table.columns.items()):
        if column.ndim != 1:
            continue
        called_so = IDENTIFIER.fullmatch(plain_name(key)) or plain_name(key) in GROUP_NAMES
        if table.is_text(key):
            # A column of numbers with a slip in it is an error, not a column of names.
            texts = [text for text in column.astype(str).tolist() if text != "nan"]
            has_digits = sum(bool(LIKE_A_NUMBER.fullmatch(text)) for text in texts)
            if called_so or 2 * has_digits < len(texts):
                found[key] = column.astype(str)
        elif column.dtype.kind in "iuf" and len(table.columns) > 1:
            counted = _is_whole(column) and _counts_rows(table, column, position)
            if counted or (called_so and _is_whole(column[~np.isnan(column)])):
                found[key] = np.asarray(column)
    return found


def _is_whole(column: NDArray) -> bool:
    return all(
        np.isfinite(part).all() and (part == np.round(part)).all() for part in (column[:3], column)
    )


def _counts_rows(table: Table, column: NDArray, position: int) -> bool:
    """Whether whole numbers run 1, 2, 3, ..., in any order, or rise down the first column."""
    column = column.astype(float)
    steps = np.diff(column if len(column) < MANY else np.sort(column))
    if len(column) >= (3 if position == 0 else MANY) and (steps == 1).all():
        return True
    rising = position == 0 and (np.diff(column) >= 0).all() and np.count_nonzero(steps) >= MANY
    others = (c for c in list(table.columns.values())[1:] if c.dtype.kind == "f")
    return bool(rising) and not all(map(_is_whole, others))
