"""Timing whole commands on a given number of cores."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from timing import Cost, least

SCATFLOW = Path(sys.executable).with_name("scatflow")
# A pinned process can no longer see which cores the whole run was given.
ALLOWED = "BENCHMARK_CORES"


def allowed_cores() -> list[int]:
    return json.loads(os.environ.setdefault(ALLOWED, str(sorted(os.sched_getaffinity(0)))))


def launch(command: list, cores: int = 1, **options) -> subprocess.CompletedProcess:
    chosen = ",".join(map(str, allowed_cores()[:cores]))
    threads = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(cores)
    )
    pinned = ["taskset", "--cpu-list", chosen, *map(str, command)]
    return subprocess.run(pinned, env=os.environ | threads, text=True, **options)


def output_of(command: list, cores: int = 1):
    """What the command prints as JSON. Its messages are shown only if it fails."""
    done = launch(command, cores, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def command_cost(command: list, cores: int = 1, repeats: int = 1, status: int = 0) -> Cost:
    """Wall time, and the peak of the largest process. The command must exit with `status`."""
    # A child's peak starts from its parent's size, so a small process stands between.
    between = [sys.executable, __file__, status, *command]
    return least([Cost(*output_of(between, cores)) for _ in range(repeats)])


def import_cost(modules: str) -> Cost:
    return command_cost([sys.executable, "-c", f"import {modules}"], repeats=2)


if __name__ == "__main__":
    start = time.perf_counter()
    returned = subprocess.run(sys.argv[2:], stdout=sys.stderr).returncode
    seconds = time.perf_counter() - start
    print([seconds, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss])
    sys.exit(returned != int(sys.argv[1]))
