"""A smooth model of the mean summary, and the parameters that fit an observation best."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scatflow.models.compression import Projection
from scatflow.models.regression import (
    Ridge,
    monomials,
    polynomial,
    principal_axes,
    whitener,
)

MOST_MODES = 400
ROWS_PER_MODE = 4
MOST_TERMS = 220
ANCHORS = 512
STEPS = 8
MARGIN = 0.02  # of the simulated range; new draws from the prior fall a little outside it
WALL = 1e4  # stiffness that holds a fit inside the simulated range
ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Emulator:
    """Works in modes of unit noise, sorted by how strongly the parameters move them.

    Parameters are standardised. Wide tables keep their leading principal components only.
    """

    modes: Projection
    restore: NDArray  # (modes, columns): back from modes to centred columns
    exponents: NDArray
    weights: NDArray  # (terms, modes)
    offset: NDArray  # (modes,)
    anchors: NDArray  # simulated parameters, where fits start
    low: NDArray
    high: NDArray
    prior_precision: NDArray
    terms: Projection  # whitens the polynomial terms over the training rows

    @classmethod
    def fit(cls, z: NDArray, u: NDArray, groups: NDArray) -> tuple["Emulator", NDArray]:
        """Also returns `z` moved so that each row misses the fit as if it had been left out."""
        centre = z.mean(0)
        variance, axes = principal_axes(z - centre)
        count = max(min(MOST_MODES, len(z) // ROWS_PER_MODE), 1)
        to_modes = (axes / np.sqrt(variance))[:, :count]
        scores = (z - centre) @ to_modes

        exponents = monomials(u.shape[1], 4, min(MOST_TERMS, len(z) // 6))
        terms = polynomial(u, exponents)
        # Unit size for the linear terms, less for higher ones: smooth models are preferred.
        size = terms.std(0).clip(1e-12) * 2.0 ** exponents.sum(1)
        design = (terms - terms.mean(0)) / size
        # Turn to the directions of least noise first, so that each gets its own shrinkage.
        ridge = Ridge(design, groups)
        noise = scores - ridge.fit(scores)[1]
        turn = np.linalg.eigh(noise.T @ noise)[1]
        weights, predicted = ridge.fit(scores @ turn)
        noise = scores @ turn - predicted
        unit = 1 / noise.std(0).clip(1e-6)
        optimism = (design @ weights - predicted) * unit
        to_modes, weights = to_modes @ turn * unit, weights * unit / size[:, None]
        gram = design.T @ design + np.eye(len(size))
        margin = MARGIN * np.ptp(u, axis=0)

        spread = whitener(u - u.mean(0))
        emulator = cls(
            modes=Projection(centre, to_modes),
            restore=np.linalg.pinv(to_modes),
            exponents=exponents,
            weights=weights,
            offset=-terms.mean(0) @ weights,
            anchors=u[np.linspace(0, len(u) - 1, min(ANCHORS, len(u))).astype(int)],
            low=u.min(0) - margin,
            high=u.max(0) + margin,
            prior_precision=spread @ spread.T,
            terms=Projection(
                terms.mean(0), np.linalg.cholesky(np.linalg.inv(gram)) / size[:, None]
            ),
        )
        return emulator, z + optimism @ emulator.restore

    def leverage(self, u: NDArray) -> NDArray:
        """The variance of the fit itself over that of the noise. It grows in the corners."""
        return (self.terms(polynomial(u, self.exponents)) ** 2).sum(1)

    def mean(self, u: NDArray) -> NDArray:
        return polynomial(u, self.exponents) @ self.weights + self.offset

    def jacobian(self, u: NDArray) -> NDArray:
        """Shape (rows, parameters, modes)."""
        slopes = []
        for axis, powers in enumerate(self.exponents.T):
            lowered = self.exponents[powers > 0] - np.eye(u.shape[1], dtype=int)[axis]
            slopes.append(polynomial(u, lowered) @ (powers[:, None] * self.weights)[powers > 0])
        return np.stack(slopes, axis=1)

    def best_fit(self, z: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The best parameters within the simulated range, and the residual columns there.

        The third array says how far the data pull out of the prior: the parameters' own
        chi-squared, plus what a fit without bounds would gain.
        """
        y = self.modes(z)
        fits = [self._fit(y[i : i + ROWS_AT_ONCE]) for i in range(0, len(y), ROWS_AT_ONCE)]
        u, pull = map(np.concatenate, zip(*fits, strict=True))
        return u, z - self.modes.centre - self.mean(u) @ self.restore, pull

    def _fit(self, y: NDArray) -> tuple[NDArray, NDArray]:
        """Gauss-Newton steps from the nearest anchor, halved wherever one does not help."""
        means = self.mean(self.anchors)
        u = self.anchors[np.argmin((means**2).sum(1) - 2 * y @ means.T, axis=1)]
        cost, length = self._cost(y, u), np.ones(len(y))
        for _ in range(STEPS):
            curvature, slope = self._quadratic(y, u)
            step = _solve(curvature, slope)
            # Parameters that the step would carry outside are held at their bound.
            held = np.clip(u + step, self.low, self.high) - u
            wall = WALL * np.einsum("nii->ni", curvature) * (np.abs(held - step) > 1e-9)
            step = _solve(curvature + wall[:, None] * np.eye(u.shape[1]), slope + wall * held)
            trial = np.clip(u + length[:, None] * step, self.low, self.high)
            trial_cost = self._cost(y, trial)
            better = trial_cost < cost
            u, cost = np.where(better[:, None], trial, u), np.minimum(trial_cost, cost)
            length = np.where(better, np.minimum(2 * length, 1), length / 2)
        curvature, slope = self._quadratic(y, u)
        return u, (slope * _solve(curvature, slope)).sum(1) + self._prior_cost(u)

    def _prior_cost(self, u: NDArray) -> NDArray:
        return (u @ self.prior_precision * u).sum(1)

    def _cost(self, y: NDArray, u: NDArray) -> NDArray:
        return ((y - self.mean(u)) ** 2).sum(1) + self._prior_cost(u)

    def _quadratic(self, y: NDArray, u: NDArray) -> tuple[NDArray, NDArray]:
        jacobian = self.jacobian(u)
        curvature = jacobian @ jacobian.mT + self.prior_precision + 1e-6 * np.eye(u.shape[1])
        slope = (jacobian @ (y - self.mean(u))[..., None])[..., 0] - u @ self.prior_precision
        return curvature, slope


def _solve(matrices: NDArray, vectors: NDArray) -> NDArray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]
