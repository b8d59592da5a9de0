"""A table made ready for training: columns and parameters chosen, checked and split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import first_few, require
from scatflow.core.hashing import digest
from scatflow.core.prior import Prior
from scatflow.core.table import Column, SummaryTable
from scatflow.evaluation.layout import Layout
from scatflow.models.scaling import varying_columns
from scatflow.training.config import PriorConfig, SplitConfig
from scatflow.training.split import split_rows
from scatflow.training.usable import usable_rows

FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The three parts hold only the kept columns and the inferred parameters."""

    table_columns: tuple[Column, ...]
    kept: NDArray
    prior: Prior
    train: SummaryTable
    validation: SummaryTable
    test: SummaryTable
    notes: list[str]
    hashes: dict[str, str]  # the members of an ensemble must agree on all of them

    @property
    def held_out(self) -> SummaryTable:
        return self.test if len(self.test) else self.validation

    @property
    def layout(self) -> Layout:
        train = self.train
        return Layout(self.table_columns, self.kept, train.parameters, self.prior, train.recipe)

    def describe(self) -> dict[str, Any]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        split = {name: part.counts() for name, part in parts.items()}
        return {
            **{key: sum(part[key] for part in split.values()) for key in split["train"]},
            "columns": len(self.kept),
            "held_out": "test" if len(self.test) else "validation",
            "split": split,
        }


def prepare(
    table: SummaryTable,
    kept: NDArray,
    infer: Sequence[str] | None,
    bounds: PriorConfig,
    split: SplitConfig,
) -> TrainingData:
    require(table.theta is not None, "training needs parameters; give them with dataset.theta")
    chosen = [_position(name, table.parameters) for name in infer or table.parameters]
    require(len(set(chosen)) == len(chosen), "infer names a parameter twice")
    prior = _prior(table, chosen, bounds)
    rows, notes = usable_rows(table.select_columns(kept.tolist()))
    assert rows.theta is not None and table.theta is not None
    names = tuple(table.parameters[index] for index in chosen)
    rows = replace(rows, theta=rows.theta[:, chosen].astype(float), parameters=names, prior=prior)
    _require_inside(rows, prior)
    parts = split_rows(rows.groups, split)
    train, validation, test = (rows.rows(index) for index in parts.values())
    require(len(train) >= FEWEST_ROWS, f"{len(train)} training rows are too few to fit a flow")
    notes = [*table.provenance.get("notes", []), *notes, *_constant_notes(train)]
    if not len(test):
        notes.append(
            "With split.test=0 the diagnostics use the validation rows, which also stopped "
            "the training and set the p-values, so they are a little optimistic."
        )
    hashes = {
        "table": digest([table.x, table.theta, table.groups, table.recipe]),
        "columns": digest([rows.columns, names]),
        "prior": digest(prior),
        "split": digest(parts),
    }
    return TrainingData(table.columns, kept, prior, train, validation, test, notes, hashes)


def kept_columns(columns: Sequence[Column], j_min: float, dropped: Sequence[str]) -> NDArray:
    """The columns that survive a scale cut, less those named, singly or by their statistic."""
    unwanted = {name.casefold() for name in dropped}
    labels = [{column.name.casefold(), column.statistic} for column in columns]
    known = set().union(*labels)
    unknown = [name for name in dropped if name.casefold() not in known]
    require(not unknown, f"drop_columns: the table has no column or statistic {first_few(unknown)}")
    require(
        not j_min or any(column.scales for column in columns),
        "this table's columns carry no scales, so j_min cannot cut it; use drop_columns",
    )
    kept = [i for i, c in enumerate(columns) if c.survives(j_min) and not labels[i] & unwanted]
    require(kept, "j_min and drop_columns leave no column")
    return np.array(kept)


def _position(name: str, parameters: tuple[str, ...]) -> int:
    if name in parameters:
        return parameters.index(name)
    folded = [parameter.casefold() for parameter in parameters]
    require(
        folded.count(name.casefold()) == 1,
        f"infer: there is no parameter {name}; the table has {first_few(list(parameters), 20)}",
    )
    return folded.index(name.casefold())


def _prior(table: SummaryTable, chosen: list[int], bounds: PriorConfig) -> Prior:
    """Given bounds replace the dataset's. They list the inferred parameters, or all."""
    declared = (table.prior or Prior.unbounded(len(table.parameters))).select(chosen)
    sides = []
    for key, given, default in (
        ("low", bounds.low, declared.low),
        ("high", bounds.high, declared.high),
    ):
        if given is not None and len(given) != len(chosen):
            require(
                len(given) == len(table.parameters),
                f"prior.{key} has {len(given)} bounds for {len(chosen)} parameters "
                f"({first_few([table.parameters[i] for i in chosen])})",
            )
            given = [given[index] for index in chosen]
        sides.append(default if given is None else tuple(map(float, given)))
    return Prior(*sides)


def _require_inside(table: SummaryTable, prior: Prior) -> None:
    assert table.theta is not None
    for i, outside in enumerate((~prior.within(table.theta)).sum(0)):
        values = table.theta[:, i]
        require(
            not outside,
            f"{outside} values of {table.parameters[i]} lie outside its prior "
            f"[{prior.low[i]:g}, {prior.high[i]:g}]; "
            f"they span {values.min():g} to {values.max():g}",
        )


def _constant_notes(train: SummaryTable) -> list[str]:
    assert train.theta is not None
    columns, varying = np.array([c.name for c in train.columns]), varying_columns(train.x)
    notes = []
    if constant := columns[~varying].tolist():
        notes.append(
            f"Constant columns: {first_few(constant)}. They tell nothing of the parameters, "
            "but an observation in which one differs is flagged."
        )
    first: dict[int, str] = {}
    copies = [
        f"{name} repeats {original}"
        for name, values in zip(columns[varying], train.x.T[varying], strict=True)
        if (original := first.setdefault(hash(values.tobytes()), name)) != name
    ]
    if copies:
        notes.append(f"Duplicated columns: {first_few(copies)}.")
    if fixed := np.array(train.parameters)[~varying_columns(train.theta)].tolist():
        notes.append(f"Constant parameters: {first_few(fixed)}. Every draw repeats their value.")
    return notes
