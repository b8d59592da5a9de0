"""What the quality measurements share: their arguments, and running the command line."""

import argparse
import json
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SEEDS = (0, 1, 2)
QUIJOTE_LOW, QUIJOTE_HIGH = [0.1, 0.03, 0.5, 0.8, 0.6], [0.5, 0.07, 0.9, 1.2, 1.0]


@dataclass(frozen=True)
class Finished:
    folder: Path
    cpu_seconds: float
    wall_seconds: float

    @property
    def report(self) -> dict:
        return json.loads((self.folder / "report.json").read_bytes())


def arguments(description: str, parts: list[str], data: bool = True) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="the folder of the public data")
    parser.add_argument("out", type=Path, help="a folder for the runs; a new one, for timings")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    return given


def scatflow(out: Path, *words: str) -> Finished:
    """Run a command in its own process, so that its time includes every import."""
    cpu, wall = _children_cpu(), time.perf_counter()
    command = [sys.executable, "-m", "scatflow.cli", *words, f"out={out}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Finished(out, _children_cpu() - cpu, time.perf_counter() - wall)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_means(name: str, results: list[dict[str, float]]) -> None:
    """One line per figure: its mean over the seeds, then each seed's."""
    for key in results[0]:
        values = [result[key] for result in results]
        each = ", ".join(f"{value:.3f}" for value in values)
        print(f"{name}: {key} {sum(values) / len(values):.3f} ({each})", flush=True)
