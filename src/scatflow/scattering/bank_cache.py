"""Keeping filter banks on disk."""

import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from scatflow.core.files import cache_dir, written_aside
from scatflow.core.hashing import digest
from scatflow.scattering.plan import Filters

VERSION = 4  # raise it whenever a filter's values or layout change
DAMAGE = OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error


def cached_bank(
    settings: list[Any], count: int, build: Callable[[], list[Filters]]
) -> list[Filters]:
    """Load a bank of `count` sets of filters, or build and store it if missing or damaged."""
    path = cache_dir() / "filters" / f"{digest([VERSION, *settings])}.npz"
    with suppress(*DAMAGE), path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        # Reading an array does not reach its checksum if the damage is in its header.
        if stored.zip and stored.zip.testzip() is None:
            return [Filters(stored[f"arr_{index}"]) for index in range(count)]
    bank = build()
    # A full or read-only cache costs only the time to build the bank again.
    with suppress(OSError), written_aside(path) as aside:
        np.savez(aside, *(filters.padded for filters in bank))
    return bank
