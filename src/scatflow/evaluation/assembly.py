"""Joining trained parts into a model that is calibrated on validation rows."""

from dataclasses import replace

import numpy as np

from scatflow.core.table import SummaryTable
from scatflow.evaluation.estimates import spread_over_groups
from scatflow.evaluation.model import Model
from scatflow.models.posterior import Member, Posterior, stack

DISAGREEMENT_ROWS = 500


def with_posterior(
    model: Model, members: list[Member], validation: SummaryTable, stacked: bool
) -> Model:
    """Give `model` the mixture of `members`, with uniform or stacked weights."""
    assert validation.theta is not None
    posterior = Posterior(members, np.full(len(members), 1 / len(members)))
    if len(members) == 1:
        return replace(model, posterior=posterior, held_out_disagreement=None)
    if stacked:
        weights = stack(posterior.member_log_probs(validation.theta, validation.x))
        posterior = replace(posterior, weights=weights)
    disagreement = posterior.disagreement(spread_over_groups(validation, DISAGREEMENT_ROWS).x)
    return replace(model, posterior=posterior, held_out_disagreement=np.sort(disagreement))
