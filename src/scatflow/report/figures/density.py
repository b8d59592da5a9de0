"""Smooth densities of draws in one or two dimensions, cut off at the prior's bounds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scatflow.formats.chains import Chain

NODES, PADDED = 64, 96  # the padding is wider than any kernel
TAIL = 0.001  # the share of draws at each end that the grid need not reach
LEVELS = (0.95, 0.68)
NORMAL_QUARTER = 0.637  # the shortest interval with a quarter of a normal distribution, in σ


@dataclass(frozen=True, eq=False)
class Marginal:
    """One parameter's draws on a grid."""

    nodes: NDArray
    cells: NDArray  # the nearest node of each draw; NODES where it is off the grid
    weights: NDArray  # summing to one
    spread: float  # this and the next in grid steps
    narrowest: float  # the width of the sharpest mode

    @classmethod
    def of(cls, chain: Chain, name: str) -> "Marginal":
        values = chain.column(name)
        weights = np.ones(len(values)) if chain.weights is None else chain.weights
        weights = weights / weights.sum()
        order = np.argsort(values)
        shares = np.linspace(TAIL, 1 - TAIL, 41)
        quantiles = np.interp(shares, weights[order].cumsum(), values[order])
        first, last = quantiles[[0, -1]]
        # Draws that are all alike still get a grid with some extent.
        margin = max(0.1 * (last - first), 1e-5 * abs(first)) or 1e-5
        low, high = chain.bounds(name)
        low, high = (low if low <= first else -np.inf), (high if high >= last else np.inf)
        start, end = max(first - margin, low), min(last + margin, high)
        nodes, step = np.linspace(start, end, NODES, retstep=True)
        cells = np.rint((values - start) / step)
        cells = np.where((values >= start) & (values <= end), cells, NODES).astype(int)
        # With several modes the densest quarter is far narrower than the standard deviation.
        densest = (quantiles[10:] - quantiles[:-10]).min() / NORMAL_QUARTER
        return cls(nodes, cells, weights, quantiles.std() / step, densest / step)

    def density(self) -> NDArray:
        counts = np.bincount(self.cells, self.weights, NODES + 1)[:NODES]
        offsets = np.arange(NODES)[:, None] - np.arange(NODES)
        kernel = np.exp(-0.5 * (offsets / self.bandwidth(1)) ** 2)
        return kernel @ counts / (kernel @ _cell_sizes())

    def bandwidth(self, dimensions: int) -> float:
        """Scott's rule, widened a little against ragged contours; in grid steps."""
        effective_draws = 1 / (self.weights**2).sum()
        # Contours follow the sparse tails, so they heed the sharpest mode less than a curve does.
        width = min(self.spread, dimensions * self.narrowest)
        return max(1.25 * width * effective_draws ** (-1 / (dimensions + 4)), 0.6)


def joint_density(x: Marginal, y: Marginal) -> tuple[NDArray, NDArray]:
    """The density on (y, x) nodes, and the heights that enclose each of `LEVELS`."""
    counts = np.bincount(y.cells * (NODES + 1) + x.cells, x.weights, (NODES + 1) ** 2)
    counts = counts.reshape(NODES + 1, NODES + 1)[:NODES, :NODES]
    steps = np.indices(counts.shape).reshape(2, -1)
    covariance = np.cov(steps, aweights=counts.ravel(), ddof=0) + np.eye(2) / 12
    # The kernel leans with the draws, so that a narrow degeneracy stays narrow.
    correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    offsets = np.fft.fftfreq(PADDED, 1 / PADDED)
    u, v = offsets[:, None] / y.bandwidth(2), offsets / x.bandwidth(2)
    kernel = np.exp(-0.5 * (u**2 - 2 * correlation * u * v + v**2) / (1 - correlation**2))
    areas = np.outer(_cell_sizes(), _cell_sizes())
    spectra = np.fft.rfft2([counts, areas], kernel.shape) * np.fft.rfft2(kernel)
    # Dividing by the kernel's share inside the grid keeps the density level up to a bound.
    smoothed, inside = np.fft.irfft2(spectra)[:, :NODES, :NODES]
    density = smoothed / inside
    # Levels enclose shares of the draws themselves, so smoothing does not widen the contours.
    order = np.argsort(-density, axis=None)
    places = np.searchsorted(counts.ravel()[order].cumsum(), LEVELS).clip(max=order.size - 1)
    return density, density.ravel()[order[places]] * [1 - 2e-6, 1 - 1e-6]


def _cell_sizes() -> NDArray:
    return np.r_[0.5, np.ones(NODES - 2), 0.5]
