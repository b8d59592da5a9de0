"""The mock challenge: does the posterior move when the forward model changes?"""

from typing import Any

import numpy as np

from scatflow.core.table import SummaryTable
from scatflow.diagnostics.robustness import shift_between
from scatflow.diagnostics.verdicts import SIGNIFICANCE
from scatflow.evaluation.estimates import draws_in_chunks, true_parameters
from scatflow.evaluation.model import Model

EXAMPLES = 5
EXAMPLE_DRAWS = 4000


def evaluate_challenge(
    model: Model, sets: dict[str, SummaryTable], draws: int, tolerance: float, seed: int
) -> dict[str, Any]:
    """Per test set, the pulls (mean - truth) / std and their shift against the first set."""
    varying = model.require_posterior().members[0].support.varying
    names = np.array(model.parameters)[varying].tolist()
    section: dict[str, Any] = {}
    reference = None
    for name, table in sets.items():
        x, truth = model.rows(table), true_parameters(model, table, f"the test set {name}")
        moments = [(t.mean(1), t.std(1)) for _, t in draws_in_chunks(model, x, draws, seed)]
        mean, std = (np.concatenate(parts)[:, varying] for parts in zip(*moments, strict=True))
        pulls = (mean - truth[:, varying]) / std
        entries = [
            {"mean_pull": pull.mean(), "width": width.mean(), "pulls": pull}
            for pull, width in zip(pulls.T, std.T, strict=True)
        ]
        if reference is None:
            reference, verdicts = (pulls, table.groups), ["reference"] * len(names)
        else:
            shift = shift_between(pulls, table.groups, *reference)
            verdicts = shift.verdicts(tolerance)
            for entry, *values in zip(entries, shift.size, shift.error, shift.p_value, strict=True):
                entry.update(zip(("shift", "shift_error", "p_value"), values, strict=True))
        examples = np.unique(table.groups, return_index=True)[1][:EXAMPLES]
        section[name] = {
            **table.counts(),
            "flagged": (model.p_value(x) < SIGNIFICANCE).mean(),
            "parameters": {
                parameter: {"verdict": verdict, **entry}
                for parameter, verdict, entry in zip(names, verdicts, entries, strict=True)
            },
            "_examples": {
                "draws": model.sample(x[examples], EXAMPLE_DRAWS, seed),
                "truth": truth[examples],
            },
        }
    return section
