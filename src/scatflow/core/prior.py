"""The support of the prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import require


@dataclass(frozen=True)
class Prior:
    """One lower and one upper bound per parameter; an open side is infinite."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __post_init__(self) -> None:
        require(
            len(self.low) == len(self.high),
            f"prior.low has {len(self.low)} bounds but prior.high has {len(self.high)}",
        )
        for index, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            require(low < high, f"prior.low[{index}] = {low} is not below prior.high = {high}")

    @classmethod
    def unbounded(cls, parameters: int) -> "Prior":
        return cls((-np.inf,) * parameters, (np.inf,) * parameters)

    def select(self, indices: Sequence[int]) -> "Prior":
        return Prior(tuple(self.low[i] for i in indices), tuple(self.high[i] for i in indices))

    def within(self, theta: NDArray) -> NDArray:
        """Whether each value lies inside its bounds, allowing for float32 rounding."""
        low, high = np.array(self.low), np.array(self.high)
        slack = np.finfo(np.float32).eps
        return (theta >= low - slack * np.abs(low)) & (theta <= high + slack * np.abs(high))

    @property
    def log_volume(self) -> float:
        """Infinite unless every side is bounded."""
        return float(np.log(np.subtract(self.high, self.low)).sum())
