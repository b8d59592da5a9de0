"""An epoch of `scatflow.train` beside one of sbi's NPE, validation included.

Both are the difference between a long and a short training, which leaves their set-up out.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from problems import PAPER_MAF, SMALL_MAF, SMALL_NSF, VALIDATION, Problem
from sbi.inference import NPE
from timing import Cost, Line, cpu_cost


def run(quick: bool = False) -> Iterator[Line]:
    cases = [(SMALL_MAF, 5)] if quick else [(SMALL_MAF, 25), (SMALL_NSF, 10), (PAPER_MAF, 6)]
    for problem, epochs in cases:
        yield Line(
            f"Training epoch, {problem}",
            _epoch(problem.train, epochs),
            f"sbi, {problem.sbi_model}",
            _epoch(partial(_train_sbi, problem), epochs),
            f"{problem.rows:,} rows in batches of {problem.batch_size}",
        )


def _epoch(train: Callable[[int], object], epochs: int) -> Cost:
    short = cpu_cost(partial(train, 1), repeats=2)  # the first call imports and fills caches
    return cpu_cost(partial(train, 1 + epochs), repeats=1).beyond(short).times(1 / epochs)


def _train_sbi(problem: Problem, epochs: int) -> None:
    torch.manual_seed(0)
    inference = NPE(density_estimator=problem.sbi_builder(), show_progress_bars=False)
    inference.append_simulations(*map(torch.from_numpy, problem.simulate(problem.rows, seed=0)))
    inference.train(
        training_batch_size=problem.batch_size,
        learning_rate=1e-4,
        validation_fraction=VALIDATION,
        stop_after_epochs=epochs + 1,
        max_num_epochs=epochs,
    )
