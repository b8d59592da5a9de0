"""Scores of point estimates and error bars."""

import numpy as np
from numpy.typing import NDArray

ERROR_PENALTY = 1000.0


def inference_score(truth: NDArray, means: NDArray, errorbars: NDArray) -> float:
    """The weak-lensing challenge's score over (maps, 2) arrays of Omega_m and S_8."""
    squared = (means - truth) ** 2
    terms = squared / errorbars**2 + np.log(errorbars**2) + ERROR_PENALTY * squared
    return -float(terms.sum(1).mean())


def normalised_rmse(truth: NDArray, estimates: NDArray, spread: NDArray) -> NDArray:
    """Root mean square error per parameter, over the prior's standard deviation."""
    return np.sqrt(((estimates - truth) ** 2).mean(0)) / spread
