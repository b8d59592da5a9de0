"""What every benchmark shares: a clock and the form of a result."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Line:
    """One measurement beside its peer or stated baseline, both in seconds."""

    work: str
    ours: float
    peer: str
    theirs: float
    remark: str = ""


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several calls. The runner limits the process to one core."""
    return _least(time.process_time, work, repeats)


def wall_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    return _least(time.perf_counter, work, repeats)


def _least(clock: Callable[[], float], work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)
