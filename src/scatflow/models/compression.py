"""Linear compression of scaled columns, fitted on training groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scatflow.models.regression import (
    cross_fitted_ridge,
    monomials,
    polynomial,
    principal_axes,
    whitener,
)

MOST_TARGETS = 130
SIGNIFICANCE = 3.0  # a canonical component must predict left-out groups by this many sigma


@dataclass(frozen=True, eq=False)
class Projection:
    centre: NDArray
    matrix: NDArray  # (columns, components)

    def __call__(self, z: NDArray) -> NDArray:
        return (z - self.centre) @ self.matrix


def fit_pca(z: NDArray, components: int) -> Projection:
    """The leading principal components, each scaled to unit variance."""
    centre = z.mean(0)
    return Projection(centre, whitener(z - centre)[:, :components])


def fit_cca(
    z: NDArray, theta: NDArray, groups: NDArray, components: int | None
) -> tuple[Projection, NDArray]:
    """Shrunken canonical components of `z` against cubic polynomials of standardised `theta`.

    Also returns the training rows' components, cross-fitted. A flow trained on in-sample
    components would learn residuals that are tighter than those of new data.
    """
    simulations = len(np.unique(groups))
    terms = polynomial(theta, monomials(theta.shape[1], 3, min(MOST_TARGETS, simulations // 4)))
    terms -= terms.mean(0)
    centre = z.mean(0)
    centred = z - centre
    # The first fit finds the canonical directions, so that the second can shrink each alone.
    targets = terms @ whitener(terms)
    _, predicted = cross_fitted_ridge(centred, targets, groups)
    unexplained = targets - predicted
    targets = targets @ np.linalg.eigh(unexplained.T @ unexplained)[1]
    weights, predicted = cross_fitted_ridge(centred, targets, groups)

    if components is None:
        explained = 1 - ((targets - predicted) ** 2).mean(0)
        useful = int((explained > SIGNIFICANCE**2 / simulations).sum())
        components = int(np.clip(useful, theta.shape[1], 3 * theta.shape[1]))
    weights, predicted = weights[:, :components], predicted[:, :components]
    # Where there are few columns, cross-fitting alone would fill the surplus directions.
    variance, axes = principal_axes(centred @ weights)
    unit = axes / np.sqrt(variance)
    return Projection(centre, weights @ unit), predicted @ unit
