"""The cache of summaries: one small file per unit of work, named by its content."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from scatflow.core.files import cache_dir, written_aside


@dataclass(frozen=True)
class Shard:
    path: Path

    @classmethod
    def named(cls, key: str) -> "Shard":
        return cls(cache_dir().absolute() / "summaries" / key[:2] / f"{key}.npz")

    def read(self) -> NDArray | None:
        """The rows, or None if they are missing or fail the archive's checksum."""
        try:
            with self.path.open("rb") as file, np.load(file) as archive:
                return archive["rows"]
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return None

    def fill(self, compute: Callable[[], NDArray], wait: bool = True) -> NDArray | None:
        """Compute the rows unless another process has. Without `wait`, None means it is busy."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            # The system drops the lock when its holder dies, so a kill leaves nothing stuck.
            lock = FileLock(self.path.with_suffix(".lock")).acquire(blocking=wait)
        except Timeout:
            return None
        with lock:
            rows = self.read()
            if rows is None:
                rows = compute()
                with written_aside(self.path) as aside:
                    np.savez(aside, rows=rows)
            return rows
