"""One-off check: a 2 GB file in the challenge's layout is summarised in under 1.5 GB of memory.

    python benchmarks/challenge_file.py FOLDER [--cosmologies 30] [overrides ...]

FOLDER holds the challenge's mask and label.npy. The maps are made up and written to a temporary
folder. Memory is that of all the command's processes, without mapped files. It needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from scatflow.datasets.maps.challenge import MASK_FILE

LIMIT = 1.5e9  # bytes
POLL_SECONDS = 0.05


def write_maps(path: Path, shape: tuple[int, int, int]) -> None:
    """Write packed float16 noise, one cosmology at a time."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        header = {"descr": "<f2", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(shape[0]):
            (0.01 * rng.standard_normal(shape[1:], np.float32)).astype("<f2").tofile(file)


def memory(root: int) -> int:
    """Resident bytes of a process and its descendants that no file on disk backs."""
    parents, resident = {}, {}
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # the process has just ended
            fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
            pid = int(status.parent.name)
            parents[pid] = int(fields["PPid"])
            kinds = ("RssAnon", "RssShmem")
            resident[pid] = 1024 * sum(int(fields.get(kind, "0").split()[0]) for kind in kinds)
    family = [root]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return sum(resident.get(pid, 0) for pid in family)


def peak_memory(command: list[str], cache: Path) -> int:
    peak = 0
    with subprocess.Popen(command, env={**os.environ, "SCATFLOW_CACHE": str(cache)}) as process:
        while process.poll() is None:
            peak = max(peak, memory(process.pid))
            time.sleep(POLL_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cosmologies", type=int, default=30)
    arguments, overrides = parser.parse_known_args()
    mask = arguments.folder.resolve() / MASK_FILE
    labels = np.load(arguments.folder / "label.npy")[: arguments.cosmologies]
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        maps = scratch / "kappa.npy"
        write_maps(maps, (*labels.shape[:2], int(np.load(mask).sum())))
        np.save(scratch / "label.npy", labels)
        command = [
            str(Path(sys.executable).with_name("scatflow")),
            "summarize",
            "dataset=hsc_challenge",
            f"dataset.x={maps}",
            f"dataset.mask={mask}",
            f"out={scratch / 'table'}",
            *overrides,
        ]
        start = time.perf_counter()
        peak = peak_memory(command, scratch / "cache")
        print(
            f"{labels.shape[0] * labels.shape[1]:,} maps, {maps.stat().st_size / 1e9:.2f} GB: "
            f"{time.perf_counter() - start:.0f} s, peak {peak / 1e9:.2f} GB "
            f"(limit {LIMIT / 1e9} GB)"
        )
    return int(peak > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
