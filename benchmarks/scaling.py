"""The demos' numbers of mocks, maps and rows against ten times as many.

Boxes and maps are smaller than the demos', so that any growth of the overheads shows the more.
"""

from collections.abc import Iterator

import numpy as np
from processes import SCATFLOW, command_cost
from timing import Line


def mocks(count: int) -> list[str]:
    return ["summarize", f"dataset.simulations={count // 2}", "dataset.box=200", f"seed={count}"]


def maps(count: int) -> list[str]:
    lensing = ["dataset=lensing", f"dataset.cosmologies={count // 25}", "dataset.shape=[48,48]"]
    return ["summarize", *lensing, f"seed={count}"]


def rows(count: int) -> list[str]:
    rng = np.random.default_rng(0)
    theta = rng.uniform(size=(count // 2, 14)).repeat(2, 0)
    x = rng.normal(np.tanh(theta @ rng.normal(size=(14, 590))))
    np.savez(file := f"rows{count}.npz", x=x, theta=theta)
    return ["train", "dataset=table", f"dataset.x={file}", f"dataset.theta={file}"]


def run(quick: bool = False) -> Iterator[Line]:
    for words, demo in ((mocks, 1000), (maps, 10_000), (rows, 1000)):
        count = demo // 10 if quick else demo
        if words is not rows:  # builds the filters and the theory table
            command_cost([SCATFLOW, *words(50)])
        small, large = (command_cost([SCATFLOW, *words(n)]) for n in (count, 10 * count))
        yield Line(
            f"`scatflow {words(count)[0]}`, {count:,} {words.__name__}",
            small,
            "ten times as many",
            large,
        )
