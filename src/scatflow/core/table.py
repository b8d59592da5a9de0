"""The table that joins summaries to models."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import require
from scatflow.core.prior import Prior


@dataclass(frozen=True)
class Column:
    """The label of one summary coefficient."""

    name: str  # unique in its table
    statistic: str = ""  # wst3d, wst2d, multipoles, spectrum, ...; empty for a user's column
    order: int | None = None  # scattering order, or the multipole
    scales: tuple[float, ...] = ()  # j of each wavelet or bin, in octaves above the grid scale
    angles: tuple[float, ...] = ()  # degrees
    exponent: float | None = None

    def survives(self, j_min: float) -> bool:
        return all(scale >= j_min for scale in self.scales)


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that decides a summarizer's numbers, in a form that is safe to store."""

    kind: str  # "catalog" or "map"
    settings: dict[str, Any]  # strict JSON
    arrays: dict[str, NDArray] = field(default_factory=dict)  # a mask, for example


@dataclass(frozen=True, eq=False)
class SummaryTable:
    """Summaries `x`, one row per catalogue or map, with their parameters when known."""

    x: NDArray  # (rows, columns)
    columns: tuple[Column, ...]
    groups: NDArray  # (rows,) integers: the simulation that each row came from
    theta: NDArray | None = None  # (rows, parameters)
    parameters: tuple[str, ...] = ()
    prior: Prior | None = None  # the bounds that the source declares
    recipe: Recipe | None = None  # how to make such a row from raw input
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, labels in (("theta", self.theta), ("groups", self.groups)):
            if labels is not None:
                require(
                    len(labels) == len(self),
                    f"x has {len(self)} rows but {name} has {len(labels)}",
                )

    def __len__(self) -> int:
        return len(self.x)

    def counts(self) -> dict[str, int]:
        return {"rows": len(self), "simulations": len(np.unique(self.groups))}

    def rows(self, index: NDArray) -> "SummaryTable":
        theta = None if self.theta is None else self.theta[index]
        return replace(self, x=self.x[index], groups=self.groups[index], theta=theta)

    def select_columns(self, index: Sequence[int]) -> "SummaryTable":
        columns = tuple(self.columns[i] for i in index)
        return replace(self, x=np.take(self.x, index, axis=1), columns=columns)
