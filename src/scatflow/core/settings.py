"""Marks for the fields of settings dataclasses."""

from dataclasses import field
from typing import Any


def path_field(default: str | None = None) -> Any:
    """A setting that names files. The command line takes its value literally."""
    return field(default=default, metadata={"path": True})


def path_mapping_field() -> Any:
    """A setting that maps names to paths."""
    return field(default_factory=dict, metadata={"path": True})
