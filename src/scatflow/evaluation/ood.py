"""How well a detector tells outliers from held-out inliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scatflow.core.seeds import stream
from scatflow.core.table import SummaryTable
from scatflow.diagnostics.detection import (
    CHANCE,
    partial_auc,
    partial_auc_interval,
    true_positive_rates,
)
from scatflow.diagnostics.scores import normalised_rmse
from scatflow.diagnostics.verdicts import SIGNIFICANCE
from scatflow.evaluation.estimates import true_parameters
from scatflow.evaluation.model import Model

ROC_RATES = np.logspace(-3.5, 0, 120)


@dataclass(frozen=True)
class Outliers:
    """Rows that should be flagged. Their groups share a numbering with the inliers'."""

    table: SummaryTable
    family: str = "outliers"
    strength: float | None = None

    @property
    def name(self) -> str:
        return self.family if self.strength is None else f"{self.family} {self.strength:g}"


def evaluate_ood(
    model: Model, inliers: SummaryTable, outliers: list[Outliers], seed: int
) -> dict[str, Any]:
    detector, x = model.detector, model.rows(inliers)
    scores = detector.score(x)
    section: dict[str, Any] = {
        **inliers.counts(),
        "false_alarms": (detector.p_value(scores) < SIGNIFICANCE).mean(),
        "smallest_p_value": detector.smallest_p_value,
        "chance": CHANCE,
        "_scores": scores,
        "outliers": {},
    }
    if set(model.parameters) <= set(inliers.parameters):
        scaler = detector.scorers[0].parameter_scaler
        estimate = np.mean([scorer.standardised_estimate(x) for scorer in detector.scorers], axis=0)
        truth = scaler(true_parameters(model, inliers, "the inliers"))
        names = np.array(model.parameters)[scaler.varying].tolist()
        errors = normalised_rmse(truth, estimate, np.ones(len(names)))
        section["normalised_rmse"] = dict(zip(names, errors, strict=True))
    for case in outliers:
        case_scores = detector.score(model.rows(case.table))
        rng = stream(seed, "bootstrap", case.name)
        section["outliers"][case.name] = {
            "family": case.family,
            "strength": case.strength,
            "rows": len(case.table),
            "partial_auc": partial_auc(scores, case_scores),
            "interval": partial_auc_interval(
                scores, case_scores, inliers.groups, case.table.groups, rng
            ),
            "flagged": (detector.p_value(case_scores) < SIGNIFICANCE).mean(),
            "_roc": true_positive_rates(scores, case_scores, ROC_RATES),
            "_scores": case_scores,
        }
    if outliers:
        section["partial_auc"] = np.mean([o["partial_auc"] for o in section["outliers"].values()])
    return section
