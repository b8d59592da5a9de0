"""dataset=maps: the user's own files."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import ScatflowError, require
from scatflow.core.files import cache_dir, write_text
from scatflow.core.hashing import HEX_DIGITS, digest, file_digest
from scatflow.datasets.catalogs.config import CatalogsConfig
from scatflow.datasets.catalogs.matching import catalog_labels
from scatflow.datasets.labels import read_labels
from scatflow.datasets.maps.collection import MapCollection
from scatflow.datasets.maps.config import MapsConfig
from scatflow.formats.maps import MapStack, find_map_files, read_mask, stored_shape
from scatflow.formats.maps_grid import Map, MapGrid, size

LARGE_FILE = 2**26  # bytes
SETTLED_SECONDS = 3  # longer than the tick of any file system's clock


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some of the maps of one file."""

    stack: MapStack
    content: str  # the file's digest
    numbers: list[int]


@dataclass(frozen=True, eq=False)
class StoredBatch:
    excerpts: list[Excerpt]

    def fingerprint(self) -> Any:
        return [[excerpt.content, excerpt.numbers] for excerpt in self.excerpts]

    def load(self) -> Iterator[Map]:
        for excerpt in self.excerpts:
            yield from excerpt.stack.read(excerpt.numbers)


class StoredMaps:
    """The maps of several files, numbered through."""

    def __init__(self, files: Sequence[Path], grid: MapGrid, mask_file: str | Path | None) -> None:
        self.stacks = [MapStack.of(file, grid, mask_name=f"the mask {mask_file}") for file in files]
        self._digests = [content_digest(file) for file in files]
        self._starts = [0, *accumulate(map(len, self.stacks))]

    def __len__(self) -> int:
        return self._starts[-1]

    def select(self, numbers: Sequence[int]) -> StoredBatch:
        by_file = groupby(numbers, lambda number: bisect_right(self._starts, number) - 1)
        return StoredBatch(
            [
                Excerpt(self.stacks[i], self._digests[i], [n - self._starts[i] for n in members])
                for i, members in by_file
            ]
        )

    def nested_groups(self) -> NDArray | None:
        """For arrays of (simulations, maps, ...), the simulation that each map came from."""
        if any(len(stack.leading) < 2 for stack in self.stacks):
            return None
        sizes = [len(s) // s.leading[0] for s in self.stacks for _ in range(s.leading[0])]
        return np.repeat(np.arange(len(sizes)), sizes)


def content_digest(path: Path) -> str:
    """Hash a file. A large one is read again only after it has been written to or replaced."""
    status = path.stat()
    if status.st_size < LARGE_FILE or time.time() - status.st_ctime < SETTLED_SECONDS:
        return file_digest(path)
    # Unlike the modification time, ctime cannot be set back.
    state = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo = cache_dir() / "digests" / digest([str(path.resolve()), state])
    with suppress(FileNotFoundError):
        if len(known := memo.read_text()) == HEX_DIGITS:
            return known
    write_text(memo, content := file_digest(path))
    return content


def own_maps(config: MapsConfig) -> MapCollection:
    if config.x is None:
        raise ScatflowError("dataset.x must name the maps: a .npy or FITS file, a folder or a glob")
    files = find_map_files(config.x, skip=(config.mask, config.theta, config.groups))
    mask = None if config.mask is None else read_mask(config.mask)
    shape = stored_shape(files[0])[-2:] if mask is None else mask.shape
    require(len(shape) == 2, f"{files[0]} is {size(shape)}, but a map has two axes")
    grid = MapGrid(shape, float(config.pixel), mask)
    maps = StoredMaps(files, grid, config.mask)
    labels = read_labels(config.theta, config.groups, config.parameters, len(maps), "maps")
    if labels.identifiers:
        # Names and ids say which row belongs to which file, just as they do for catalogues.
        named = CatalogsConfig(
            theta=config.theta, groups=config.groups, parameters=config.parameters
        )
        paths = [
            file for file, stack in zip(files, maps.stacks, strict=True) for _ in range(len(stack))
        ]
        labels = catalog_labels(named, paths)
    groups, nested = labels.groups, maps.nested_groups()
    if config.groups is None and nested is not None and len(np.unique(groups)) == len(groups):
        groups = nested
    return MapCollection(
        maps, grid, config.added_noise(), groups, labels.theta, labels.names, notes=labels.notes
    )
