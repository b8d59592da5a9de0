"""Running independent units of work on every core."""

import os
import resource
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import Parallel, delayed, parallel_config

from scatflow.core.resources import available_cores, physical_memory

WORTH_WORKERS = 8.0  # seconds of work left; starting the workers costs a few
MEMORY_SHARE = 0.6
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def each_result(work: Callable[[Any], Any], items: Sequence[Any], device: str) -> Iterator[Any]:
    """Yield `work(item)` in order.

    The first item runs here. That compiles kernels and builds filters once for all workers, and
    shows how much time and memory an item takes. A GPU is fed by this process alone.
    """
    for done, item in enumerate(items, 1):
        start = time.perf_counter()
        yield work(item)
        left = len(items) - done
        if device == "cpu" and (time.perf_counter() - start) * left > WORTH_WORKERS:
            workers = min(available_cores(), left, _workers_that_fit())
            if workers > 1:
                yield from _in_workers(work, items[done:], workers)
                return


def _workers_that_fit() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT
    return int(MEMORY_SHARE * physical_memory() / peak) - 1


def _in_workers(work: Callable[[Any], Any], items: Sequence[Any], workers: int) -> Iterator[Any]:
    with parallel_config("loky", inner_max_num_threads=available_cores() // workers):
        pool = Parallel(
            workers,
            return_as="generator",
            max_nbytes=None,
            initializer=follow_parent,
            initargs=(os.getpid(),),
        )
        yield from pool(delayed(work)(item) for item in items)


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C and all messages to the parent, and never outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
