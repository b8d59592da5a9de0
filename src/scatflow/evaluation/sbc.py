"""How good and how well calibrated a posterior is on held-out simulations."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.seeds import stream
from scatflow.core.table import SummaryTable
from scatflow.diagnostics.calibration import ONE_SIGMA, coverage, judge, ranks, tarp_ranks
from scatflow.diagnostics.grouped import mean_and_error
from scatflow.diagnostics.scores import inference_score, normalised_rmse
from scatflow.evaluation.estimates import draws_in_chunks, true_parameters
from scatflow.evaluation.model import Model

EXAMPLE_DRAWS = 10_000
LENSING_PAIR = ("Omega_m", "S_8")


def evaluate_sbc(model: Model, table: SummaryTable, draws: int, seed: int) -> dict[str, Any]:
    x, truth = model.rows(table), true_parameters(model, table, "the held-out table")
    support = model.require_posterior().members[0].support
    varying, rng = np.flatnonzero(support.varying), stream(seed, "ranks")
    collected = defaultdict(list)
    for rows, theta in draws_in_chunks(model, x, draws, seed):
        collected["mean"].append(theta.mean(1))
        collected["std"].append(theta.std(1))
        collected["rank"].append(ranks(theta, truth[rows], rng))
        references = support.from_real(rng.normal(size=(len(theta), len(varying))))
        drawn, true, references = (
            v[..., varying] / support.spread for v in (theta, truth[rows], references)
        )
        collected["joint"].append(tarp_ranks(drawn, true, references, rng))
    mean, std, rank, joint = (np.concatenate(parts) for parts in collected.values())

    errors = normalised_rmse(truth[:, varying], mean[:, varying], support.spread)
    section = {
        **table.counts(),
        "draws": draws,
        **log_score(model, table),
        "parameters": {
            model.parameters[i]: {
                **_calibration(rank[:, i], table.groups),
                "error_over_prior": error,
                "truth": truth[:, i],
                "mean": mean[:, i],
                "std": std[:, i],
            }
            for i, error in zip(varying, errors, strict=True)
        },
        "joint": _calibration(joint, table.groups),
        "_example": {"draws": model.sample(x[0], EXAMPLE_DRAWS, seed)[0], "truth": truth[0]},
    }
    if pair := challenge_pair(model):
        section["inference_score"] = inference_score(truth[:, pair], mean[:, pair], std[:, pair])
    return section


def log_score(model: Model, table: SummaryTable) -> dict[str, float]:
    """The mean log density at the truth, and its gain over a uniform prior within the bounds."""
    truth = true_parameters(model, table, "the held-out table")
    mean, error = map(float, mean_and_error(model.log_prob(truth, table), table.groups))
    varying = np.flatnonzero(model.require_posterior().members[0].support.varying)
    gain = mean + model.prior.select(varying.tolist()).log_volume
    return {"log_prob": mean, "log_prob_error": error, "gain": gain}


def challenge_pair(model: Model) -> list[int] | None:
    """Where Omega_m and S_8 are: by name, or first, as in the challenge's unnamed labels."""
    plain = [name.casefold().replace("_", "") for name in model.parameters]
    wanted = [name.casefold().replace("_", "") for name in LENSING_PAIR]
    if set(wanted) <= set(plain):
        return [plain.index(name) for name in wanted]
    on_maps = model.recipe is not None and model.recipe.kind == "map"
    return [0, 1] if on_maps and plain[:2] == ["theta0", "theta1"] else None


def _calibration(rank: NDArray, groups: NDArray) -> dict[str, Any]:
    test = judge(rank, groups)
    entry: dict[str, Any] = {"verdict": test.verdict, "p_value": test.p_value}
    for label, level in (("68", ONE_SIGMA), ("95", 0.95)):
        entry[f"coverage_{label}"], entry[f"coverage_{label}_error"] = coverage(rank, level, groups)
    return entry | {"ranks": rank}
