"""Kill each stage at random moments, run the same command again, and compare the results.

usage: python scripts/kill_check.py NEW_FOLDER [KILLS_PER_STAGE]
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import scatflow as sf

MOCKS = ["dataset.simulations=150", "dataset.box=300"]
FILES = ["dataset=catalogs", "dataset.files=mocks/*.hdf5", "dataset.theta=mocks/params.csv"]
SEARCH = ["-m", "sweep=maf", "sweep.trial=range(3)", "trainer.checkpoint_seconds=0.3"]
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
STAGES = {
    "mocks": ["simulate", *MOCKS],
    "table": ["summarize", *FILES, "dataset.box=300", "summary.k_max=0.3", "summary.Q=1"],
    "search": ["train", *SEARCH, "dataset=table", "dataset.x=table", "trainer.steps=600"],
    "best": ["ensemble", "runs=search", "top=3"],
}


def start(folder: Path, stage: str) -> subprocess.Popen:
    folder.mkdir(parents=True, exist_ok=True)
    return subprocess.Popen(
        [sys.executable, "-m", "scatflow.cli", *STAGES[stage], f"out={stage}"],
        cwd=folder,
        env=os.environ | {"SCATFLOW_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(folder: Path, stage: str) -> float:
    began, process = time.monotonic(), start(folder, stage)
    _, errors = process.communicate()
    if process.returncode:
        sys.exit(f"{stage} failed in {folder}: {errors}")
    return time.monotonic() - began


def kill(folder: Path, stage: str, seconds: float, rng: random.Random) -> bool:
    """Whether the command was still running when its time came."""
    process, sent = start(folder, stage), rng.choice(SIGNALS)
    time.sleep(seconds)
    process.send_signal(sent)
    _, errors = process.communicate()
    remark = ", with a traceback" * ("Traceback" in errors)
    print(f"{stage}: {sent.name} after {seconds:.1f} s, exit {process.returncode}{remark}")
    return process.returncode != 0


if __name__ == "__main__":
    # A shell's background job ignores Ctrl-C, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    root, rng = Path(sys.argv[1]).absolute(), random.Random(0)
    each = int(sys.argv[2]) if len(sys.argv) > 2 else 5
    calm, killed = root / "calm", root / "killed"
    for stage in STAGES:
        whole, landed = finish(calm, stage), 0
        while landed < each:
            if kill(killed, stage, rng.uniform(0.1, 0.6) * whole, rng):
                landed += 1
            else:  # it finished first, so start the stage afresh
                shutil.rmtree(killed / stage)
                shutil.rmtree(killed / "cache/summaries", ignore_errors=True)
        finish(killed, stage)
    tables = [sf.load_table(folder / "table") for folder in (calm, killed)]
    scores = [
        sf.load(f / "best").log_prob(tables[0].theta, tables[0]).mean() for f in (calm, killed)
    ]
    same = np.array_equal(tables[0].x, tables[1].x)
    print(
        f"{each * len(STAGES)} kills. Same table: {same}. Scores: {scores[0]:.6f}, {scores[1]:.6f}."
    )
    sys.exit(not (same and np.isclose(*scores)))
