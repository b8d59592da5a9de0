"""What every benchmark shares: clocks, peak memory and the form of a result. It needs Linux."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: int | None = None  # resident bytes of the whole process, with its libraries

    def times(self, factor: float) -> "Cost":
        return Cost(self.seconds * factor, self.peak)

    def beyond(self, other: "Cost") -> "Cost":
        return Cost(self.seconds - other.seconds, self.peak)


@dataclass(frozen=True)
class Line:
    """One measurement beside its peer or stated baseline."""

    work: str
    ours: Cost
    peer: str
    theirs: Cost
    remark: str = ""


def cpu_cost(work: Callable[[], object], repeats: int = 3) -> Cost:
    """The least CPU time of several calls. The runner limits the process to one core."""
    return _least(time.process_time, work, repeats)


def wall_cost(work: Callable[[], object], repeats: int = 3) -> Cost:
    return _least(time.perf_counter, work, repeats)


def least(costs: list[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.seconds)


def _least(clock: Callable[[], float], work: Callable[[], object], repeats: int) -> Cost:
    # Hand back what earlier work has freed, then restart the kernel's record of the peak.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Cost(min(times), 1024 * int(kilobytes))
