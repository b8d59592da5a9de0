"""Keeping filter banks on disk."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from scatflow.core.files import cache_dir, written_aside
from scatflow.core.hashing import digest
from scatflow.scattering.plan import Filters

VERSION = 3  # raise it whenever a filter's values or layout change


def cached_bank(
    settings: list[Any], count: int, build: Callable[[], list[Filters]]
) -> list[Filters]:
    """Load a bank of `count` sets of filters, or build and store it if missing or damaged."""
    path = cache_dir() / "filters" / f"{digest([VERSION, *settings])}.npz"
    # The archive's checksums turn damage into one of these errors.
    damage = OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile
    with suppress(*damage), path.open("rb") as file, np.load(file) as stored:
        return [Filters(stored[f"arr_{index}"]) for index in range(count)]
    bank = build()
    # A full or read-only cache costs only the time to build the bank again.
    with suppress(OSError), written_aside(path) as aside:
        np.savez(aside, *(filters.padded for filters in bank))
    return bank
