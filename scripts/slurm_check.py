"""Kills jobs on a real Slurm and checks that nothing is lost. slurm_check.sh runs this."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from signal import SIGKILL, SIGUSR2, Signals

import numpy as np
import torch

ON_SLURM = ["-m", "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1"]
SUMMARIZE = ["summarize", "dataset=galaxies", "dataset.simulations=40"]
SHARDS = [*SUMMARIZE, *ON_SLURM, "shard.count=2", "shard.index=range(2)", "out=sharded"]
SWEEP = [
    *("train", "dataset=table", "dataset.x=serial", "sweep=maf", "sweep.trial=range(2)"),
    *("trainer.batch_size=16", "trainer.steps=1500", "trainer.checkpoint_seconds=0.2"),
]


def start(arguments: list[str], cache: str = "cache") -> subprocess.Popen:
    print("$ scatflow", *arguments, flush=True)
    environment = os.environ | {"SCATFLOW_CACHE": str(Path(cache).resolve())}
    with Path("scatflow.log").open("a") as log:
        command = [sys.executable, "-m", "scatflow.cli", *arguments]
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def check(holds: object, claim: str) -> None:
    print(f"  {'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        sys.exit(f"see {Path('scatflow.log').resolve()}")


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            check(False, "progress within 15 minutes")
        time.sleep(0.05)


def queue() -> dict[str, str]:
    """Each job's name in its array, such as 5_0, and its own number."""
    listing = ["squeue", "--noheader", "--array", "--format=%i %A"]
    return dict(map(str.split, subprocess.check_output(listing, text=True).splitlines()))


def send(signal: Signals, job: str) -> None:
    """Signal the job's own process, as the kernel would. scancel allows 30 seconds of grace."""
    step = f"{queue()[job]}.0"
    rows = subprocess.check_output(["scontrol", "listpids", step], text=True).splitlines()
    (process,) = [int(pid) for pid, _, _, task, _ in map(str.split, rows) if task == "0"]
    os.kill(process, signal)


def give_up(launcher: subprocess.Popen) -> None:
    """With no accounting database, the launcher never learns that a job has died."""
    wait_until(lambda: not queue())
    launcher.terminate()
    launcher.wait()


def cached() -> dict[Path, int]:
    return {file: file.stat().st_mtime_ns for file in Path("cache").glob("summaries/*/[!.]*.npz")}


def check_shards() -> None:
    check(start([*SUMMARIZE, "out=serial"], "serial_cache").wait() == 0, "the serial table is made")
    launcher = start(SHARDS)
    wait_until(lambda: len(cached()) >= 8)
    send(SIGKILL, min(queue()))
    give_up(launcher)
    kept = cached()
    check(not Path("sharded/table.json").exists(), f"a job was killed; {len(kept)} parts are kept")
    check(start(SHARDS).wait() == 0, f"the same command makes all {len(cached())}")
    check(kept.items() < cached().items(), "no finished part was computed again")
    for name in ("x.npy", "theta.npy", "groups.npy"):
        same = np.array_equal(np.load(f"sharded/{name}"), np.load(f"serial/{name}"))
        check(same, f"{name} equals the serial one")


def trial(number: int, search: str = "search") -> Path:
    return Path(search, f"sweep=maf+trial={number}")


def epoch(number: int) -> int | None:
    try:
        return torch.load(trial(number) / "checkpoint.pt", weights_only=True)["epoch"]
    except FileNotFoundError:
        return None


def check_resumes(number: int, stopped_at: int) -> None:
    """A trial that started afresh would write a checkpoint of an earlier epoch."""
    wait_until(lambda: epoch(number) != stopped_at)
    resumed = epoch(number) or 0
    check(resumed > stopped_at, f"trial {number} went on from epoch {stopped_at} to {resumed}")


def interrupt(number: int, signal: Signals) -> tuple[str, int]:
    """Signal a trial in the middle of its training. Returns its job and its last saved epoch."""
    wait_until(lambda: (epoch(number) or 0) >= 60)
    job = next(job for job in queue() if job.endswith(f"_{number}"))
    send(signal, job)
    state = ["squeue", "--noheader", "--states=RUNNING,COMPLETING", f"--job={job}"]
    wait_until(lambda: not subprocess.check_output(state))
    stopped_at = epoch(number)
    check(stopped_at, f"trial {number} got {signal.name} at epoch {stopped_at}")
    return job, stopped_at or 0


def check_sweep() -> None:
    check(start([*SWEEP, "-m", "out=calm"]).wait() == 0, "the sweep runs undisturbed")
    command = [*SWEEP, *ON_SLURM, "hydra.launcher.array_parallelism=1", "out=search"]
    launcher = start(command)
    _, killed_at = interrupt(0, SIGKILL)
    # Slurm sends this signal shortly before a job's time limit.
    job, requeued_at = interrupt(1, SIGUSR2)
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)
    check_resumes(1, requeued_at)
    give_up(launcher)
    launcher = start(command)
    check_resumes(0, killed_at)
    check(launcher.wait() == 0, "the same command finishes the sweep")
    for number in range(2):
        files = [trial(number, search) / "run.json" for search in ("search", "calm")]
        score, calm = (json.loads(file.read_text())["score"] for file in files)
        check(
            abs(score - calm) < 1e-4, f"trial {number} scores {score:.5f}; undisturbed, {calm:.5f}"
        )


if __name__ == "__main__":
    check_shards()
    check_sweep()
