"""Joining trained parts into a model that is calibrated on validation rows."""

from dataclasses import replace

import numpy as np

from scatflow.core.table import SummaryTable
from scatflow.evaluation.estimates import spread_over_groups
from scatflow.evaluation.model import Model
from scatflow.models.posterior import Posterior

DISAGREEMENT_ROWS = 500


def with_posterior(model: Model, posterior: Posterior, validation: SummaryTable) -> Model:
    disagreement = None
    if len(posterior.members) > 1:
        rows = spread_over_groups(validation, DISAGREEMENT_ROWS)
        disagreement = np.sort(posterior.disagreement(rows.x))
    return replace(model, posterior=posterior, held_out_disagreement=disagreement)


def pooled_detector(models: list[Model]) -> Model:
    """Detectors that were calibrated on the same rows, averaged."""
    detector = replace(
        models[0].detector,
        scorers=[scorer for model in models for scorer in model.detector.scorers],
        held_out=[values for model in models for values in model.detector.held_out],
    )
    return replace(models[0], detector=detector)
