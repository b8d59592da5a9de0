"""The columns and parameters that a model takes, and checking input against them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from scatflow.core.errors import first_few, require
from scatflow.core.hashing import digest
from scatflow.core.prior import Prior
from scatflow.core.table import Column, Recipe, SummaryTable
from scatflow.summaries.restore import restore_summarizer


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """`x` is one row or a stack of rows, a `SummaryTable`, or a pandas frame. Named columns are
    matched by name. Unnamed rows may be as wide as the table was before any scale cut.
    """

    table_columns: tuple[Column, ...]  # before any cut
    kept: NDArray  # the indices of the columns that the model reads
    parameters: tuple[str, ...]
    prior: Prior
    recipe: Recipe | None

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.table_columns[index] for index in self.kept)

    def summarize(self, raw: Any, randoms: Any = None, device: str = "auto") -> Any:
        """Turn catalogues or maps (arrays, objects, files, globs) into rows for this model."""
        require(self.recipe, "this model was trained on a plain table, so it takes rows only")
        assert self.recipe is not None
        summarizer = restore_summarizer(self.recipe, device, randoms)
        inputs = raw.detach().cpu().numpy() if isinstance(raw, torch.Tensor) else raw
        return like(raw, summarizer(summarizer.prepare(inputs))[:, self.kept])

    def rows(self, x: Any, names: list[str] | None = None) -> NDArray:
        """The model's columns of `x`, which must be finite."""
        rows = self.select(x, names)
        if not np.isfinite(rows).all():
            row, column = np.argwhere(~np.isfinite(rows))[0]
            name = self.columns[column].name
            require(False, f"row {row} of x holds {rows[row, column]} in column {name}")
        return rows

    def select(self, x: Any, names: list[str] | None = None) -> NDArray:
        """Check `x` against the model's columns, and return just those, in their order."""
        if isinstance(x, SummaryTable):
            self._check_recipe(x.recipe)
            x, names = x.x, [column.name for column in x.columns]
        elif hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns):
            names = list(x.columns)
        rows, wanted = as_rows(x, len(self.kept)), [column.name for column in self.columns]
        position = {name.casefold(): index for index, name in enumerate(names or [])}
        found = [position[name.casefold()] for name in wanted if name.casefold() in position]
        if len(found) == len(wanted):
            rows = rows if names == wanted else rows[:, found]
        elif found or (names and self.recipe and not _numbered(names)):
            missing = [name for name in wanted if name.casefold() not in position]
            require(False, f"x lacks the model's columns {first_few(missing)}")
        elif rows.shape[1] == len(self.table_columns) != len(wanted):
            rows = rows[:, self.kept]
        require(
            rows.shape[1] == len(wanted),
            f"x has {rows.shape[1]} columns, but the model takes {len(wanted)}",
        )
        return rows

    def _check_recipe(self, other: Recipe | None) -> None:
        """Equal names can hide another mesh or mask. Randoms and file layout may differ."""
        if self.recipe is None or other is None:
            return
        ours, theirs = self.recipe.settings, other.settings
        differing = [k for k in ours if k not in ("randoms", "names") and ours[k] != theirs.get(k)]
        if digest(self.recipe.arrays) != digest(other.arrays):
            differing.append("mask")
        require(
            not differing,
            f"the table and the model were summarised differently: {first_few(differing)}",
        )


def _numbered(names: list[str]) -> bool:
    """Whether these are the stand-in names of a file that had none."""
    return all(name.rstrip("0123456789_") == "x" for name in names)


def as_rows(values: Any, width: int) -> NDArray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double()
    values = np.asarray(values, dtype=float)
    if values.ndim < 2:
        values = values.reshape((-1, 1) if width == 1 else (1, -1))
    require(values.ndim == 2, f"expected rows, got shape {values.shape}; see model.summarize")
    require(len(values), "there are no rows")
    return values


def like(given: Any, result: NDArray) -> Any:
    if not isinstance(given, torch.Tensor):
        return result
    dtype = torch.promote_types(given.dtype, torch.float32)
    return torch.as_tensor(result, dtype=dtype, device=given.device)
