"""The parameters of each row, and the simulation that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import ScatflowError, first_few, require
from scatflow.core.settings import NO_FILE
from scatflow.datasets.repeats import repeated_columns, row_codes
from scatflow.formats.table_numbers import GROUP_NAMES, main_array, measurements
from scatflow.formats.tables import Table, read_table

THETA_ENTRIES = ("theta", "params", "parameters", "labels")


@dataclass(frozen=True, eq=False)
class Labels:
    theta: NDArray | None  # (rows, parameters)
    names: tuple[str, ...]
    groups: NDArray  # (rows,) integers
    notes: tuple[str, ...] = ()  # what was assumed, for provenance["notes"]
    identifiers: dict[str, NDArray] = field(default_factory=dict)  # id and file-name columns


def read_labels(
    theta_path: str | Path | None,
    groups_path: str | Path | None = None,
    parameters: Sequence[str] | None = None,
    rows: int | None = None,
    counted: str = "rows",
) -> Labels:
    """Read a parameter file, with the columns `parameters` or else all that hold parameters.

    Groups come from `groups_path`, else from a column such as `group` or `sim`, else from the
    first axis of a three-dimensional array, else from repeated values. `rows` is the number of
    `counted` things to label; it is needed when there is no parameter file.
    """
    if theta_path is not None:
        return table_labels(read_table(theta_path), groups_path, parameters, rows, counted)
    require(not parameters, "dataset.parameters chooses columns of dataset.theta, which is not set")
    assert rows is not None
    groups = np.arange(rows) if groups_path is None else _read_groups(groups_path, rows)
    return Labels(None, (), groups)


def table_labels(
    table: Table,
    groups_path: str | Path | None = None,
    parameters: Sequence[str] | None = None,
    rows: int | None = None,
    counted: str = "rows",
) -> Labels:
    """The same as `read_labels`, from a table in memory."""
    block = main_array(table, THETA_ENTRIES, parameters)
    chosen = measurements(block, parameters)
    theta, notes = chosen.values, chosen.notes
    require(
        rows in (None, len(theta)),
        f"there are {rows} {counted}, but {table.name} has {len(theta)} rows of parameters",
    )
    names = chosen.names or _unnamed(theta)
    column = table.find(*GROUP_NAMES)
    # An unnamed first column of rising whole numbers that repeat can only count simulations.
    counter = None if table.named else chosen.identifiers.get("0")
    if counter is not None and counter.dtype.kind != "U" and len(set(counter)) < len(counter):
        column = "0"
    if groups_path is not None:
        groups = _read_groups(groups_path, len(theta))
    elif column is not None and len(table.columns[column]) == len(theta):
        groups = _group_codes(table, column)
        notes += (f"Rows are grouped by column {column} of {table.name}.",)
    elif block.array is not None and block.array.ndim == 3:
        groups = np.repeat(np.arange(len(block.array)), block.array.shape[1])
        notes += (f"Rows are grouped by the first axis of {table.name}.",)
    else:
        groups, inferred = _inferred_groups(block, theta, names, bool(parameters))
        notes += inferred
    return Labels(theta, names, groups, notes, chosen.identifiers)


def _unnamed(theta: NDArray) -> tuple[str, ...]:
    return tuple(f"theta{index}" for index in range(theta.shape[1]))


def _inferred_groups(
    table: Table, theta: NDArray, names: tuple[str, ...], narrowed: bool
) -> tuple[NDArray, tuple[str, ...]]:
    # A cosmology repeats whether or not its parameters are among the chosen ones.
    if narrowed and all(v.shape == (len(theta),) for v in table.columns.values()):
        numeric = {k: v for k, v in table.columns.items() if not table.is_text(k)}
        every = measurements(Table(numeric, table.name))
        theta, names = every.values, every.names or ()
    repeated = repeated_columns(theta, names)
    if not repeated:
        return np.arange(len(theta)), ()
    groups = row_codes(theta[:, repeated])
    note = (
        f"No groups were given, but the {len(theta)} rows repeat {groups.max() + 1} values of "
        f"{first_few([names[i] for i in repeated])}, so each value is taken as one simulation. "
        f"Set dataset.groups to a file, or to {NO_FILE}, to decide otherwise."
    )
    return groups, (note,)


def _read_groups(path: str | Path, rows: int) -> NDArray:
    if str(path).lower() == NO_FILE:
        return np.arange(rows)
    table = read_table(path)
    if not table.named and sum(column.size for column in table.columns.values()) == rows:
        table = Table({"0": np.stack(list(table.columns.values()), axis=-1).ravel()}, table.name)
    keys = [key for key in table.columns if not key.startswith("Unnamed: ")]
    column = table.find(*GROUP_NAMES) or (keys[0] if len(keys) == 1 else None)
    if column is None:
        raise ScatflowError(
            f"{path} must have one column, or one called group; it has {table.listing}"
        )
    groups = _group_codes(table, column)
    if table.is_text(column) and len(groups) == rows + 1 and np.sum(groups == 0) == 1:
        groups = groups[1:] - 1  # a header above names looks like one more name
    require(len(groups) == rows, f"{path} has {len(groups)} groups for {rows} rows")
    return groups


def _group_codes(table: Table, column: str) -> NDArray:
    """Whole numbers stay as they are, so that a split survives adding simulations."""
    values = table.columns[column]
    missing = values.astype(str) == "nan" if table.is_text(column) else ~np.isfinite(values)
    require(not missing.any(), f"column {column} of {table.name} lacks {missing.sum()} groups")
    if not table.is_text(column) and values.ndim == 1 and (values % 1 == 0).all():
        return np.array(values, dtype=np.int64)
    return row_codes(values.astype(str) if table.is_text(column) else values)
