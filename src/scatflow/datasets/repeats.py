"""Finding the rows that share a cosmology, from the parameter values alone."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

COSMOLOGICAL = re.compile(r"om|om0|omega_?(m|c|cdm|b)|om[bc]h2|s_?8|sigma_?8", re.IGNORECASE)
FEWEST_VALUES = 10  # fewer repeated values in independent columns are a discrete parameter


def repeated_columns(theta: NDArray, names: Sequence[str]) -> list[int]:
    """The columns whose repeated values mark a simulation, or none.

    Rounded and discrete columns repeat too, but by chance and each on its own. Where several
    sets repeat, such as cosmologies and nuisance parameters, the set with a cosmological name
    wins, and otherwise the leftmost.
    """
    codes = [_codes(column) for column in theta.T]
    varying = [i for i, code in enumerate(codes) if 0 < code.max() < len(code) - 1]
    sets = []
    for i in varying:
        together = [j for j in varying if j == i or _repeat_together(codes[i], codes[j])]
        # Two columns of two values each may be one switch and its opposite.
        if len(together) > (1 if codes[i].max() > 1 else 2) or _repeats_beyond_rounding(
            theta[:, i], codes[i]
        ):
            sets.append(together)
    if grid := _leading_grid(theta, varying):
        sets.append(grid)
    if sets:
        return min(sets, key=lambda s: (not any(COSMOLOGICAL.fullmatch(names[i]) for i in s), s[0]))
    whole_rows = len(varying) > 1 and FEWEST_VALUES <= row_codes(theta).max() + 1 < len(theta)
    return list(range(theta.shape[1])) if whole_rows else []


def row_codes(values: NDArray) -> NDArray:
    """Number the distinct rows from 0, in order of first appearance."""
    codes = np.zeros(len(values), dtype=np.int64)
    for column in values.reshape(len(values), -1).T:
        codes = _codes(codes * len(values) + _codes(column))
    _, first = np.unique(codes, return_index=True)
    return np.argsort(np.argsort(first))[codes]


def _codes(column: NDArray) -> NDArray:
    return np.unique(column, return_inverse=True, equal_nan=False)[1]


def _tied_pairs(codes: NDArray) -> float:
    counts = np.unique(codes, return_counts=True)[1].astype(float)
    return float(np.sum(counts * (counts - 1)) / 2)


def _repeat_together(a: NDArray, b: NDArray) -> bool:
    """Whether rows that tie in either column mostly tie in both, far more often than by chance."""
    in_a, in_b, in_both = _tied_pairs(a), _tied_pairs(b), _tied_pairs(a * len(a) + b)
    by_chance = in_a * in_b / (len(a) * (len(a) - 1) / 2)
    return in_both >= max(in_a, in_b) / 2 and in_both > 1.7 * by_chance


def _repeats_beyond_rounding(column: NDArray, codes: NDArray) -> bool:
    """Whether values tie far more often than their finest spacing would make them."""
    values = np.unique(column[np.isfinite(column)])
    if not FEWEST_VALUES <= len(values) <= len(column) / 2:
        return False
    possible = np.ptp(values) / np.diff(values).min()
    return bool(_tied_pairs(codes) > 10 * len(column) ** 2 / 2 / possible)


def _leading_grid(theta: NDArray, varying: list[int]) -> list[int]:
    """The first columns, where each combination of them fills one unbroken run of rows."""
    leading = [i for position, i in enumerate(varying) if position == i]
    for count in range(len(leading), 1, -1):
        codes = row_codes(theta[:, :count])
        if FEWEST_VALUES <= codes.max() + 1 <= len(theta) / 2 and (np.diff(codes) >= 0).all():
            return leading[:count]
    return []
