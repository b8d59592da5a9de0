"""Reading maps and masks from .npy and FITS files, a few maps at a time."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import ScatflowError, require
from scatflow.formats.maps_grid import Map, MapGrid, size
from scatflow.formats.tables import matching_files

SUFFIXES = (".npy", ".fits", ".fit", ".fts", ".fits.gz", ".fit.gz", ".fts.gz")
MAPS_PER_OPENING = 32  # pages of a memory map count as ours until it is closed


@dataclass(frozen=True, eq=False)
class MapStack:
    """The maps of one file or array, numbered in row-major order of the leading axes.

    The last two axes are a map. With a mask, one last axis may hold just the unmasked pixels.
    """

    content: Path | NDArray
    name: str
    grid: MapGrid
    leading: tuple[int, ...]

    @classmethod
    def of(
        cls,
        content: Path | NDArray,
        grid: MapGrid,
        name: str = "the array",
        mask_name: str = "the mask",
    ) -> "MapStack":
        name = str(content) if isinstance(content, Path) else name
        shape = stored_shape(content)
        require(0 not in shape, f"{name} holds no maps")
        if shape[-2:] == grid.shape:
            return cls(content, name, grid, shape[:-2])
        if grid.mask is None:
            wanted = f"the maps must be {size(grid.shape)}"
        elif shape[-1:] == (grid.mask.sum(),):
            return cls(content, name, grid, shape[:-1])
        else:
            wanted = f"{mask_name} is {size(grid.shape)} ({grid.mask.sum()} pixels when packed)"
        raise ScatflowError(
            f"{name}, map 0, does not fit: the array is {size(shape)}, but {wanted}"
        )

    def __len__(self) -> int:
        return math.prod(self.leading)

    def __iter__(self) -> Iterator[Map]:
        for start in range(0, len(self), MAPS_PER_OPENING):
            yield from self.read(range(start, min(start + MAPS_PER_OPENING, len(self))))

    def read(self, numbers: Iterable[int]) -> Iterator[Map]:
        """Yield the maps unpacked, checked and masked."""
        with _opened(self.content) as array:
            for number in numbers:
                index = tuple(map(int, np.unravel_index(number, self.leading)))
                with _reading(self.name):
                    values = np.asarray(array[(*index, ...)])
                if values.ndim == 1:
                    packed, values = values, np.zeros(self.grid.shape, np.float32)
                    values[self.grid.visible] = packed
                name = f"{self.name}, map {number}"
                yield Map(self.grid.checked(Map(values, name)), name)


def find_map_files(pattern: str | Path, skip: Iterable[str | None] = ()) -> list[Path]:
    """Expand a file, folder or glob, with numbers in their natural order (2 before 10).

    Files in `skip`, such as the mask beside the maps, are left out of a folder or glob.
    """
    path = Path(pattern).expanduser()
    if path.is_file():
        return [path]
    skipped = {Path(name).expanduser().resolve() for name in skip if name}
    files = [
        file
        for file in matching_files(path)
        if file.name.lower().endswith(SUFFIXES) and file.resolve() not in skipped
    ]
    require(files, f"found no .npy or FITS maps at {pattern}")
    return files


def stored_shape(content: Path | NDArray) -> tuple[int, ...]:
    """The shape of the stored array, without reading it."""
    name = content if isinstance(content, Path) else "the array"
    with _opened(content) as array:
        kind = np.dtype(array.dtype).kind
        require(kind != "b", f"{name} holds booleans: it is a mask, not a map")
        require(kind in "fiu", f"{name} holds {array.dtype}, not real numbers")
        return tuple(array.shape)


def read_array(path: str | Path) -> NDArray:
    """Read a whole .npy file or FITS image."""
    with _opened(Path(path).expanduser()) as array, _reading(path):
        return np.array(array[...])


def read_mask(path: str | Path) -> NDArray:
    """Read a mask of ones (observed) and zeros."""
    mask = read_array(path)
    require(mask.ndim == 2, f"the mask {path} must have two axes, but it is {size(mask.shape)}")
    require(np.isin(mask, (0, 1)).all(), f"the mask {path} must hold only 0 and 1")
    require(mask.any(), f"the mask {path} hides every pixel")
    return np.ascontiguousarray(mask, dtype=bool)


@contextmanager
def _opened(content: Path | NDArray) -> Iterator[Any]:
    """Yield something with `shape` and `dtype` that reads only what is indexed."""
    if not isinstance(content, Path):
        yield content
        return
    require(content.is_file(), f"{content} does not exist")
    require(content.name.lower().endswith(SUFFIXES), f"{content} is not a .npy or FITS file")
    with ExitStack() as open_files:
        with _reading(content):
            if content.suffix.lower() == ".npy":
                array = np.lib.format.open_memmap(content, mode="r")
            else:
                array = _fits_image(content, open_files)
        yield array


def _fits_image(path: Path, open_files: ExitStack) -> Any:
    from astropy.io import fits

    # A section reads one slice and applies BSCALE and BZERO, which a memory map cannot.
    units = open_files.enter_context(fits.open(path, memmap=False))
    images = [unit for unit in units if unit.is_image and unit.shape]
    require(
        len(images) == 1,
        f"{path} holds {len(images)} images, but maps must come as one image or cube per file",
    )
    return images[0].section


@contextmanager
def _reading(name: object) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into one line that names it."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about sloppy FITS headers
            yield
    except ScatflowError:
        raise
    except (OSError, ValueError, TypeError, EOFError) as error:
        reason = " ".join(str(error).split())
        raise ScatflowError(f"cannot read {name}: {reason}") from error
