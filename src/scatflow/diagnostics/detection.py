"""Scoring a detector: the ROC curve, partial AUC and p-values."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scatflow.core.errors import require

SCORED_RATES = np.logspace(np.log10(0.001), np.log10(0.05), 100)
CHANCE = float(SCORED_RATES.mean())
RESAMPLES = 400


def partial_auc(inlier_scores: ArrayLike, outlier_scores: ArrayLike) -> float:
    """The mean true-positive rate at 100 log-spaced false-positive rates in [0.001, 0.05].

    This is the metric of the FAIR Universe weak-lensing challenge. Higher scores mean outliers.
    """
    return float(true_positive_rates(inlier_scores, outlier_scores, SCORED_RATES).mean())


def true_positive_rates(
    inlier_scores: ArrayLike, outlier_scores: ArrayLike, false_positive_rates: NDArray
) -> NDArray:
    """The ROC curve, interpolated linearly. Tied scores make one point."""
    inliers, outliers, levels = _levels(inlier_scores, outlier_scores)
    false, true = (_share_above(level, None, levels) for level in (inliers, outliers))
    return np.interp(false_positive_rates, false, true)


def partial_auc_interval(
    inlier_scores: NDArray,
    outlier_scores: NDArray,
    inlier_groups: NDArray,
    outlier_groups: NDArray,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """A 95% bootstrap interval. A group with rows in both classes is resampled as one."""
    inliers, outliers, levels = _levels(inlier_scores, outlier_scores)
    names, labels = np.unique(np.concatenate([inlier_groups, outlier_groups]), return_inverse=True)
    areas = []
    # Dirichlet weights (the Bayesian bootstrap) never leave a class empty.
    for weights in rng.exponential(size=(RESAMPLES, len(names))):
        inlier_weights, outlier_weights = np.split(weights[labels], [len(inliers)])
        false = _share_above(inliers, inlier_weights, levels)
        true = _share_above(outliers, outlier_weights, levels)
        areas.append(np.interp(SCORED_RATES, false, true).mean())
    low, high = np.quantile(areas, [0.025, 0.975])
    return float(low), float(high)


def p_values(scores: NDArray, calibration: NDArray, independent: int) -> NDArray:
    """The chance that an inlier scores as high, from the sorted scores of held-out inliers.

    `independent` is the number of independent rows that those are worth.
    """
    as_high = 1 - np.searchsorted(calibration, scores) / len(calibration)
    return (as_high * independent + 1) / (independent + 1)


def _levels(inlier_scores: ArrayLike, outlier_scores: ArrayLike) -> tuple[NDArray, NDArray, int]:
    """Number the distinct scores from the highest down."""
    inliers, outliers = (
        np.asarray(s, dtype=float).ravel() for s in (inlier_scores, outlier_scores)
    )
    require(len(inliers) and len(outliers), "a ROC curve needs both inlier and outlier scores")
    scores = np.concatenate([inliers, outliers])
    require(not np.isnan(scores).any(), f"{np.isnan(scores).sum()} scores are NaN")
    distinct, level = np.unique(-scores, return_inverse=True)
    return level[: len(inliers)], level[len(inliers) :], len(distinct)


def _share_above(level: NDArray, weights: NDArray | None, levels: int) -> NDArray:
    running = np.bincount(level + 1, weights, levels + 1).cumsum()
    return running / running[-1]
