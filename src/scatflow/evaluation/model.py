"""A trained model as users hold it: posterior, detector, and the labels that they rest on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from scatflow.core.errors import first_few, require
from scatflow.core.hashing import digest
from scatflow.core.prior import Prior
from scatflow.core.seeds import stream
from scatflow.core.table import Column, Recipe, SummaryTable
from scatflow.diagnostics.detection import p_values
from scatflow.models.detector import Detector
from scatflow.models.posterior import Posterior
from scatflow.summaries.restore import restore_summarizer


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """NumPy arrays in give NumPy arrays out, and tensors give tensors (without gradients).

    `x` is one row or a stack of rows, a `SummaryTable`, or a pandas frame. Named columns are
    matched by name. Unnamed rows may be as wide as the table was before any scale cut.
    """

    table_columns: tuple[Column, ...]  # before any cut
    kept: NDArray  # the indices of the columns that the model reads
    parameters: tuple[str, ...]
    prior: Prior
    recipe: Recipe | None
    detector: Detector
    posterior: Posterior | None = None
    held_out_disagreement: NDArray | None = None  # sorted

    def __repr__(self) -> str:
        kind = f"{len(self.posterior.members)} flows" if self.posterior else "detector"
        return f"Model({kind}, {len(self.kept)} columns, parameters={self.parameters})"

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.table_columns[index] for index in self.kept)

    def summarize(self, raw: Any, randoms: Any = None, device: str = "auto") -> Any:
        """Turn catalogues or maps (arrays, objects, files, globs) into rows for this model."""
        require(self.recipe, "this model was trained on a plain table, so it takes rows only")
        assert self.recipe is not None
        summarizer = restore_summarizer(self.recipe, device, randoms)
        inputs = raw.detach().cpu().numpy() if isinstance(raw, torch.Tensor) else raw
        return _like(raw, summarizer(summarizer.prepare(inputs))[:, self.kept])

    def sample(self, x: Any, draws: int, seed: int | None = None) -> Any:
        """Posterior draws, shape (len(x), draws, parameters). No seed gives fresh ones."""
        require(draws >= 1 and draws == int(draws), f"draws must be a positive integer, not {draws}")
        rng = np.random.default_rng() if seed is None else stream(seed, "posterior draws")
        return _like(x, self.require_posterior().sample(self.rows(x), int(draws), rng))

    def log_prob(self, theta: Any, x: Any) -> Any:
        """The log density, normalised over the prior's support and -inf outside it.

        A single row of either argument is paired with every row of the other.
        """
        posterior, rows = self.require_posterior(), self.rows(x)
        values = _as_rows(theta, len(self.parameters))
        require(
            values.shape[1] == len(self.parameters),
            f"theta has {values.shape[1]} columns, but the model has {', '.join(self.parameters)}",
        )
        require(not np.isnan(values).any(), "theta holds NaN")
        require(
            len(values) == len(rows) or 1 in (len(values), len(rows)),
            f"theta has {len(values)} rows but x has {len(rows)}",
        )
        inside = (self.prior.within(values) & np.isfinite(values)).all(1)
        density = posterior.log_prob(np.where(inside[:, None], values, 0), rows)
        return _like(theta, np.where(inside & ~np.isnan(density), density, -np.inf))

    def score(self, x: Any) -> Any:
        """Higher means further out of distribution."""
        return _like(x, self.detector.score(self.rows(x)))

    def p_value(self, x: Any) -> Any:
        """The chance that a training simulation scores at least as high."""
        return _like(x, self.detector.p_value(self.detector.score(self.rows(x))))

    def disagreement(self, x: Any) -> tuple[Any, Any]:
        """How far the members' means scatter, in posterior widths, and the p-value of that."""
        require(self.held_out_disagreement is not None, "disagreement needs several flows")
        assert self.held_out_disagreement is not None
        value = self.require_posterior().disagreement(self.rows(x))
        return _like(x, value), _like(x, p_values(value, self.held_out_disagreement))

    def rows(self, x: Any, names: list[str] | None = None) -> NDArray:
        """Check `x` against the model's columns, and return just those, in their order."""
        if isinstance(x, SummaryTable):
            self._check_recipe(x.recipe)
            x, names = x.x, [column.name for column in x.columns]
        elif hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns):
            names = list(x.columns)
        rows, wanted = _as_rows(x, len(self.kept)), [column.name for column in self.columns]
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
        if not np.isfinite(rows).all():
            row, column = np.argwhere(~np.isfinite(rows))[0]
            require(False, f"row {row} of x holds {rows[row, column]} in column {wanted[column]}")
        return rows

    def require_posterior(self) -> Posterior:
        require(self.posterior, "this model is a detector; train with task=posterior for draws")
        assert self.posterior is not None
        return self.posterior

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
            f"the table was summarised with other settings than the model's: {first_few(differing)}",
        )


def _numbered(names: list[str]) -> bool:
    """Whether these are the stand-in names of a file that had none."""
    return all(name.rstrip("0123456789_") == "x" for name in names)


def _as_rows(values: Any, width: int) -> NDArray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double()
    values = np.asarray(values, dtype=float)
    if values.ndim < 2:
        values = values.reshape((-1, 1) if width == 1 else (1, -1))
    require(values.ndim == 2, f"expected rows, got shape {values.shape}; see model.summarize")
    require(len(values), "there are no rows")
    return values


def _like(given: Any, result: NDArray) -> Any:
    if not isinstance(given, torch.Tensor):
        return result
    dtype = torch.promote_types(given.dtype, torch.float32)
    return torch.as_tensor(result, dtype=dtype, device=given.device)
