"""Sampling many observations once, and keeping what the diagnostics need."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import first_few, require
from scatflow.core.seeds import stream
from scatflow.core.table import SummaryTable
from scatflow.evaluation.layout import Layout
from scatflow.evaluation.model import Model

VALUES_AT_ONCE = 2**22


def draws_in_chunks(
    model: Model, x: NDArray, draws: int, seed: int
) -> Iterator[tuple[slice, NDArray]]:
    """Yield each slice of rows with its draws, so that memory does not grow with the rows."""
    rng = stream(seed, "posterior draws")
    step = max(VALUES_AT_ONCE // (draws * len(model.parameters)), 1)
    for first in range(0, len(x), step):
        rows = slice(first, first + step)
        yield rows, model.require_posterior().sample(x[rows], draws, rng)


def true_parameters(model: Layout, table: SummaryTable, name: str) -> NDArray:
    """The table's values of the model's parameters."""
    missing = [parameter for parameter in model.parameters if parameter not in table.parameters]
    require(not missing, f"{name} has no true values of {first_few(missing)}")
    assert table.theta is not None
    return table.theta[:, [table.parameters.index(parameter) for parameter in model.parameters]]


def spread_over_groups(table: SummaryTable, most: int) -> SummaryTable:
    """At most `most` rows, taken evenly from the groups, in their usual order."""
    order = np.argsort(table.groups, kind="stable")
    place = np.arange(len(table)) - np.searchsorted(table.groups[order], table.groups[order])
    return table.rows(np.sort(order[np.argsort(place, kind="stable")[:most]]))
