"""Output folders: who may write to them, and what `run.json` records."""

import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from scatflow.core.errors import DivergedError, ScatflowError, first_few, require
from scatflow.core.files import read_versioned_json, write_json, write_text

FORMAT = 1
RECORD, CONFIG, LOCK = "run.json", "config.yaml", ".lock"
CHECKPOINT = "checkpoint.pt"
PACKAGES = ("scatflow", "numpy", "scipy", "numba", "torch", "nflows", "pytorch-lightning")


@dataclass
class Run:
    folder: Path
    record: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder)
        require((folder / RECORD).is_file(), f"{folder} is not a scatflow run: it has no {RECORD}")
        return cls(folder, read_versioned_json(folder / RECORD, FORMAT))

    @property
    def status(self) -> str:
        """running (or interrupted), finished, diverged or failed."""
        return self.record["status"]

    @property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.folder / CONFIG).read_bytes())

    def update(self, **entries: Any) -> None:
        self.record.update(entries)
        write_json(self.folder / RECORD, self.record)

    def is_done_with(self, inputs: str) -> bool:
        """Whether the work is finished already. Results of other input data are refused."""
        if self.record.get("inputs") != inputs:
            require(
                "inputs" not in self.record or not _results(self.folder),
                f"the input files have changed since {self.folder} was made; choose another out",
            )
            self.update(inputs=inputs)
        return self.status == "finished"


def new_folder(command: str) -> Path:
    return (
        Path("outputs") / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{command}_{secrets.token_hex(3)}"
    )


@contextmanager
def claim(out: str | Path | None, command: str, config: dict[str, Any]) -> Iterator[Run]:
    """Hold a folder for this command and config: a new one, or the same work to carry on."""
    folder = new_folder(command) if out is None else Path(out).expanduser()
    require(not folder.is_file(), f"out={folder} is a file; name a folder")
    is_new = not folder.exists()
    # Checked before the lock too, so that a refusal adds nothing to someone's folder.
    _earlier_run(folder, command, config)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        run = _earlier_run(folder, command, config)
        if run is None:
            run = Run(folder, {"format": FORMAT, "command": command, "status": "running"})
            run.update(versions={package: version(package) for package in PACKAGES})
            write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        try:
            yield run
        except DivergedError as error:
            run.update(status="diverged", error=str(error))
            raise
        except ScatflowError as error:
            if is_new and not _results(folder) and not (folder / "wandb").exists():
                shutil.rmtree(folder)
            elif run.status != "finished":
                run.update(status="failed", error=str(error))
            raise


def find_runs(root: Path) -> list[Run]:
    return [Run.open(record.parent) for record in sorted(root.rglob(RECORD))]


def _earlier_run(folder: Path, command: str, config: dict[str, Any]) -> Run | None:
    """The run to carry on, or None where the folder holds no results yet."""
    results = _results(folder)
    if not results:
        return None
    require(
        (folder / RECORD).exists(),
        f"out={folder} already holds other files ({first_few(results, 3)}); choose another out",
    )
    run = Run.open(folder)
    require(
        run.record["command"] == command,
        f"out={folder} holds the results of scatflow {run.record['command']}; choose another out",
    )
    changed = _differences(run.config, config)
    require(
        not changed,
        f"out={folder} holds a run with other settings ({first_few(changed)}); choose another out",
    )
    return run


def _results(folder: Path) -> list[str]:
    names = sorted(path.name for path in folder.glob("[!.]*"))
    ours = (RECORD, CONFIG, "wandb") if RECORD in names else ()
    return [name for name in names if name not in ours]


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    """The settings that differ. One that a later release added does not count."""
    if not (isinstance(old, dict) and isinstance(new, dict) and "$type" in old):
        return [] if old == new else [key]
    if old["$type"] != new.get("$type"):
        return [key]
    prefix = f"{key}." if key else ""
    return [k for name in old for k in _differences(old[name], new.get(name), prefix + name)]
