"""`Model.sample` beside sbi's `DirectPosterior.sample`, with the same architecture."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from problems import PAPER_MAF, SMALL_MAF, SMALL_NSF, Problem
from timing import Line, cpu_cost

COUPLING_NSF = replace(SMALL_NSF, sbi_model="nsf")


def run(quick: bool = False) -> Iterator[Line]:
    for problem in (SMALL_MAF, SMALL_NSF):
        for draws in [2500] if quick else [2500, 25_000]:
            yield _beside_sbi(problem, draws, repeats=5 if draws < 10_000 else 1)
    remark = "another architecture: coupling layers invert in one pass"
    yield replace(_beside_sbi(COUPLING_NSF, 2500, repeats=5), remark=remark)
    yield _beside_sbi(PAPER_MAF, 250 if quick else 2500, repeats=1)


def _beside_sbi(problem: Problem, draws: int, repeats: int) -> Line:
    model, (_, x) = problem.model(), problem.simulate(1)
    first = cpu_cost(lambda: model.sample(x, draws, seed=0), 1)
    ours = cpu_cost(lambda: model.sample(x, draws, seed=0), max(repeats, 3))
    peer, observed = problem.sbi_posterior(), torch.from_numpy(x)
    return Line(
        f"{draws:,} draws, {problem}",
        ours,
        f"sbi, {problem.sbi_model}",
        cpu_cost(lambda: peer.sample((draws,), observed, show_progress_bars=False), repeats),
        f"the first call takes {1000 * first.seconds:.0f} ms",
    )
