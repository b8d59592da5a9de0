"""Whether an observation's posterior can be trusted, and what is off if not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.diagnostics.verdicts import FLAGGED, SIGNIFICANCE, TRUSTED, UNCHECKED
from scatflow.evaluation.model import Model
from scatflow.models.detector import CombinedScorer


def verdicts(model: Model, scores: NDArray) -> list[str]:
    """A calibration set too small to reach significance cannot clear an observation."""
    detector = model.detector
    p_value = detector.p_value(scores)
    if detector.smallest_p_value >= SIGNIFICANCE:
        return np.where(p_value <= detector.smallest_p_value, FLAGGED, UNCHECKED).tolist()
    return np.where(p_value < SIGNIFICANCE, FLAGGED, TRUSTED).tolist()


def explain(model: Model, row: NDArray) -> dict[str, Any] | None:
    """One observation's residual per coefficient and surprise per test, where there are any."""
    scorer = model.detector.scorers[0]
    if not isinstance(scorer, CombinedScorer):
        return None
    x = row[None]
    names = np.array([column.name for column in model.columns])
    varying = names[scorer.scaler.varying]
    surprises = dict(zip(scorer.names, model.detector.surprises(x)[0].clip(0), strict=True))
    bands = {s.name: s.columns for s in scorer.evidence.subspaces if s.is_band}
    residuals = scorer.misfit(x).residuals[0]
    worst = np.argsort(-np.abs(residuals))[:5]
    return {
        "surprises": surprises,
        "worst_band": max(bands, key=surprises.__getitem__),
        "worst_coefficients": dict(zip(varying[worst].tolist(), residuals[worst], strict=True)),
        "changed_constants": names[~scorer.scaler.varying][scorer.constant_changes(x)[0]].tolist(),
        "_residuals": {name: residuals[columns] for name, columns in bands.items()},
    }
