"""Linear compression of scaled columns, fitted on training groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scatflow.models.regression import Ridge, monomials, polynomial, whitener

MOST_TARGETS = 130
COMPONENTS_PER_PARAMETER = 3
SIGNIFICANCE = 3.0  # a canonical component must predict left-out groups by this many sigma
WORTH_MAGNITUDES = 0.25  # the share of some target's remaining variance that they must explain


@dataclass(frozen=True, eq=False)
class Projection:
    centre: NDArray
    matrix: NDArray  # (features, components)
    magnitudes: bool = False  # whether the features are the columns and their absolute values

    def __call__(self, z: NDArray) -> NDArray:
        features = np.hstack([z, np.abs(z)]) if self.magnitudes else z
        return (features - self.centre) @ self.matrix


def fit_pca(z: NDArray, components: int) -> Projection:
    """The leading principal components, each scaled to unit variance."""
    centre = z.mean(0)
    return Projection(centre, whitener(z - centre)[:, :components])


def fit_cca(
    z: NDArray, theta: NDArray, groups: NDArray, components: int | None, try_magnitudes: bool
) -> tuple[Projection, NDArray]:
    """Shrunken canonical components of `z` against cubic polynomials of standardised `theta`.

    Each component keeps the size of its correlation, so a flow starts out ignoring weak ones.
    Also returns the training rows' components, cross-fitted: a flow trained on in-sample
    components would learn residuals that are tighter than those of new data.
    """
    simulations, parameters = len(np.unique(groups)), theta.shape[1]
    terms = polynomial(theta, monomials(parameters, 3, min(MOST_TARGETS, simulations // 4)))
    terms -= terms.mean(0)
    targets = terms @ whitener(terms)
    centre = z.mean(0)
    ridge = Ridge(z - centre, groups)
    unexplained = targets - ridge.fit(targets)[1]
    magnitudes = try_magnitudes and _scatter_tells(z, unexplained, groups)
    if magnitudes:
        z = np.hstack([z, np.abs(z)])
        centre = z.mean(0)
        ridge = Ridge(z - centre, groups)
        unexplained = targets - ridge.fit(targets)[1]
    # The first fit finds the canonical directions, so that the second can shrink each alone.
    targets = targets @ np.linalg.eigh(unexplained.T @ unexplained)[1]
    weights, predicted = ridge.fit(targets)

    if components is None:
        explained = 1 - ((targets - predicted) ** 2).mean(0)
        useful = int((explained > SIGNIFICANCE**2 / simulations).sum())
        components = int(np.clip(useful, 1, COMPONENTS_PER_PARAMETER * parameters))
    # Where there are few columns, cross-fitting alone would fill the surplus directions.
    components = min(components, len(ridge.variance))
    return Projection(centre, weights[:, :components], magnitudes), predicted[:, :components]


def _scatter_tells(z: NDArray, unexplained: NDArray, groups: NDArray) -> bool:
    """Whether the parameters set the columns' scatter, which no linear map can see."""
    size = np.abs(z)
    remaining = unexplained - Ridge(size - size.mean(0), groups).fit(unexplained)[1]
    white = whitener(unexplained)
    least = np.linalg.eigvalsh((remaining @ white).T @ (remaining @ white) / len(z))[0]
    return bool(1 - least > WORTH_MAGNITUDES)
