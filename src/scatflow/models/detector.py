"""Out-of-distribution scores, and their calibration on held-out inliers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from scatflow.diagnostics.detection import p_values
from scatflow.diagnostics.grouped import independent_rows
from scatflow.models.evidence import Evidence, Misfit
from scatflow.models.networks import ConditionalFlow, Regressor
from scatflow.models.scaling import Scaler

FLOW_MODES = 32
FLOW_TEST = "flow at the best fit"
TAIL = 0.2  # the share of inliers whose excess sets each test's unit
FOLDS = 10
ROWS_AT_ONCE = 4096
CONSTANT_CHANGED = 1e6  # added to the score for each column that never varied and now has


@dataclass(frozen=True, eq=False)
class PaperScorer:
    """Minus the log density of z-scored features at the regressor's parameters."""

    columns: NDArray  # indices of the features
    scaler: Scaler
    parameter_scaler: Scaler
    regressor: Regressor
    flow: ConditionalFlow

    def statistics(self, x: NDArray) -> NDArray:
        z = self.scaler(x[:, self.columns])
        regressor, flow = self.regressor.precise(), self.flow.precise()
        return flow.evaluate(flow.loss, z, regressor.evaluate(regressor, z))[:, None]

    def standardised_estimate(self, x: NDArray) -> NDArray:
        return self.regressor.evaluate(self.regressor, self.scaler(x[:, self.columns]))

    def constant_changes(self, x: NDArray) -> NDArray:
        return self.scaler.constant_changes(x[:, self.columns])


@dataclass(frozen=True, eq=False)
class CombinedScorer:
    """Every test of `Evidence`, and optionally a flow's misfit at the same best fit."""

    scaler: Scaler
    parameter_scaler: Scaler
    fit_scaler: Scaler  # of the parameters, as the evidence fits them
    evidence: Evidence
    flow: ConditionalFlow | None = None

    @property
    def names(self) -> list[str]:
        return self.evidence.names + [FLOW_TEST] * (self.flow is not None)

    def misfit(self, x: NDArray) -> Misfit:
        return self.evidence(self.scaler(x))

    def flow_target(self, misfit: Misfit) -> NDArray:
        return self.evidence.subspaces[0].scores(misfit.residuals)[:, :FLOW_MODES]

    def statistics(self, x: NDArray) -> NDArray:
        misfit = self.misfit(x)
        if self.flow is None:
            return misfit.statistics
        flow = self.flow.precise()
        surprise = flow.evaluate(flow.loss, self.flow_target(misfit), misfit.parameters)
        return np.column_stack([misfit.statistics, surprise])

    def standardised_estimate(self, x: NDArray) -> NDArray:
        return self.parameter_scaler(self.fit_scaler.restore(self.misfit(x).parameters))

    def constant_changes(self, x: NDArray) -> NDArray:
        return self.scaler.constant_changes(x)


@dataclass(frozen=True, eq=False)
class Detector:
    """One or more scorers. Several tests are joined in units of their own inlier tails."""

    scorers: list[PaperScorer | CombinedScorer]
    held_out: list[NDArray]  # each scorer's statistics on inliers that it was not fitted to
    groups: NDArray  # of those inliers

    @classmethod
    def calibrate(
        cls, scorers: list[PaperScorer | CombinedScorer], x: NDArray, groups: NDArray
    ) -> "Detector":
        return cls(scorers, [_statistics(scorer, x) for scorer in scorers], groups)

    def score(self, x: NDArray) -> NDArray:
        changed = self.scorers[0].constant_changes(x).sum(1)
        return self._join([_statistics(s, x) for s in self.scorers]) + CONSTANT_CHANGED * changed

    def p_value(self, scores: NDArray) -> NDArray:
        return p_values(scores, self.calibration, self.resolution)

    @property
    def smallest_p_value(self) -> float:
        return 1 / (self.resolution + 1)

    @cached_property
    def resolution(self) -> int:
        """Rows of one simulation score alike, so they calibrate less than their number."""
        return independent_rows(self._join(self.held_out), self.groups)

    def surprises(self, x: NDArray) -> NDArray:
        """The first scorer's tests, each roughly as minus the log of its own p-value."""
        return _surprise(_statistics(self.scorers[0], x), self.held_out[0])

    @cached_property
    def calibration(self) -> NDArray:
        """Inlier scores, each with units that were set without its group."""
        folds = np.unique(self.groups, return_inverse=True)[1] % FOLDS
        if not folds.any():
            return np.sort(self._join(self.held_out))
        scores = []
        for fold in range(folds.max() + 1):
            others = replace(self, held_out=[s[folds != fold] for s in self.held_out])
            scores.append(others._join([s[folds == fold] for s in self.held_out]))
        return np.sort(np.concatenate(scores))

    def _join(self, statistics: list[NDArray]) -> NDArray:
        """A soft maximum over each scorer's tests, then the mean over scorers."""
        scores = [
            values[:, 0] if values.shape[1] == 1 else logsumexp(_surprise(values, inliers), axis=1)
            for values, inliers in zip(statistics, self.held_out, strict=True)
        ]
        return np.mean(scores, axis=0)


def _statistics(scorer: PaperScorer | CombinedScorer, x: NDArray) -> NDArray:
    chunks = [scorer.statistics(x[i : i + ROWS_AT_ONCE]) for i in range(0, len(x), ROWS_AT_ONCE)]
    # A row absurd enough to overflow a flow is as far out as can be.
    return np.nan_to_num(np.concatenate(chunks), nan=1e100, posinf=1e100)


def _surprise(values: NDArray, inliers: NDArray) -> NDArray:
    """Treat each test's upper tail as exponential. A test that never varied counts any rise."""
    start, far = np.quantile(inliers, [1 - TAIL, 0.995], axis=0)
    unit = (inliers.clip(start, far) - start).mean(0) / TAIL
    silent = unit == 0
    return (values - start) / np.where(silent, 1e-3, unit) + np.where(silent, -20, -np.log(TAIL))
