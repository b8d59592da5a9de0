"""Whether two sets of mocks give the same answer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from scatflow.diagnostics.grouped import mean_and_error

FALSE_ALARM = 0.01


@dataclass(frozen=True, eq=False)
class Shift:
    """The difference of two means, per column."""

    size: NDArray
    error: NDArray
    p_value: NDArray

    def verdicts(self, tolerance: float) -> list[str]:
        """A bias must be both large and significant. Large alone asks for more simulations."""
        large = np.abs(self.size) > tolerance
        unresolved = np.where(large | np.isnan(self.p_value), "undecided", "robust")
        return np.where(large & (self.p_value < FALSE_ALARM), "biased", unresolved).tolist()


def shift_between(
    values: NDArray, groups: NDArray, reference: NDArray, reference_groups: NDArray
) -> Shift:
    """Welch's test of equal means, counting groups rather than rows."""
    mean, error = mean_and_error(values, groups)
    reference_mean, reference_error = mean_and_error(reference, reference_groups)
    size, total = mean - reference_mean, np.hypot(error, reference_error)
    counts = [len(np.unique(labels)) - 1 for labels in (groups, reference_groups)]
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = total**4 / (error**4 / counts[0] + reference_error**4 / counts[1])
        return Shift(size, total, 2 * stdtr(freedom, -np.abs(size) / total))
