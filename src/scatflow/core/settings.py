"""Marks for the fields of settings dataclasses, and the paths that they hold."""

from dataclasses import field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

NO_FILE = "none"  # in place of a path, where leaving it unset would mean "find out"


def path_field(default: str | None = None) -> Any:
    """A setting that names files. The command line takes its value literally."""
    return field(default=default, metadata={"path": True})


def path_mapping_field() -> Any:
    """A setting that maps names to paths."""
    return field(default_factory=dict, metadata={"path": True})


def with_absolute_paths(settings: Any) -> Any:
    """A copy that means the same from any working directory."""
    changes = {}
    for item in fields(settings):
        value = getattr(settings, item.name)
        if is_dataclass(value):
            changes[item.name] = with_absolute_paths(value)
        elif item.metadata.get("path") and isinstance(value, dict):
            changes[item.name] = {name: _absolute(path) for name, path in value.items()}
        elif item.metadata.get("path") and value is not None:
            changes[item.name] = _absolute(value)
    return replace(settings, **changes)


def named_paths(settings: Any) -> list[str]:
    """The values of all single path settings, at any depth."""
    paths = []
    for item in fields(settings):
        value = getattr(settings, item.name)
        if is_dataclass(value):
            paths += named_paths(value)
        elif item.metadata.get("path") and isinstance(value, str | Path):
            paths.append(str(value))
    return paths


def _absolute(path: str | Path) -> str:
    return NO_FILE if str(path).lower() == NO_FILE else str(Path(path).expanduser().absolute())
