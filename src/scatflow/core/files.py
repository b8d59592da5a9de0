"""Writing files so that a kill or a full disk leaves what was there."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scatflow.core.errors import ScatflowError, require


def cache_dir() -> Path:
    """Where summaries and filters are kept: `SCATFLOW_CACHE`, else the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "scatflow"
    return Path(os.environ.get("SCATFLOW_CACHE") or default).expanduser()


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path`, with its suffix, and rename it into place on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield aside
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with written_aside(path) as aside:
        aside.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: arrays become lists, and NaN or infinity becomes null."""
    loose = json.dumps(content, default=lambda array: array.tolist())
    strict = json.loads(loose, parse_constant=lambda _: None)
    write_text(path, json.dumps(strict, indent=1, ensure_ascii=False) + "\n")


def read_versioned_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our own JSON files, refusing a format from a later release."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise ScatflowError(f"{path} is damaged or was not written by scatflow") from error
    require(
        version <= newest_format,
        f"{path} has format {version}, but this scatflow reads up to {newest_format}; upgrade it",
    )
    return content
