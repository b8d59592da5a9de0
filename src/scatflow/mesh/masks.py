"""Angular masks in mangle and HEALPix files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import ScatflowError, require
from scatflow.core.files import cache_dir, written_aside
from scatflow.core.hashing import digest, file_digest

FITS_OPENINGS = (b"SIMPLE", b"\x1f\x8b")

# Gives, for RA and Dec, whether the file covers each point and the value that it holds there.
Lookup = Callable[[NDArray, NDArray], tuple[NDArray, NDArray]]


@dataclass(frozen=True)
class Mask:
    """A mask file. Only its name travels between processes; each reads it once."""

    path: str
    content: str  # its hash

    @classmethod
    def open(cls, path: str | Path) -> "Mask":
        path = Path(path).expanduser()
        require(path.is_file(), f"mask file {path} does not exist")
        return cls(str(path), file_digest(path))

    @classmethod
    def from_array(cls, content: NDArray) -> "Mask":
        """Unpack into the cache a mask that was stored with a model."""
        path = cache_dir() / "masks" / digest(content)
        with written_aside(path) as aside:
            aside.write_bytes(content.tobytes())
        return cls.open(path)

    def to_array(self) -> NDArray:
        return np.fromfile(self.path, dtype=np.uint8)

    def admits(self, ra: NDArray, dec: NDArray) -> NDArray:
        """As a window: whether each point has a positive weight."""
        covered, value = _lookup(self)(ra, dec)
        return covered & (value > 0)

    def covers(self, ra: NDArray, dec: NDArray) -> NDArray:
        """As a veto: whether each point is in a polygon of any weight, or a positive pixel."""
        return _lookup(self)(ra, dec)[0]


@lru_cache(maxsize=16)
def _lookup(mask: Mask) -> Lookup:
    with Path(mask.path).open("rb") as file:
        is_fits = file.read(6).startswith(FITS_OPENINGS)
    try:
        return _healpix(mask.path) if is_fits else _mangle(mask.path)
    except ScatflowError:
        raise
    except (OSError, ValueError, KeyError, IndexError) as error:
        raise ScatflowError(
            f"{mask.path} is neither a mangle polygon file nor a HEALPix map in FITS"
        ) from error


def _healpix(path: str) -> Lookup:
    import healpy

    pixels, cards = healpy.read_map(path, h=True)
    frame = str(dict(cards).get("COORDSYS", "C")).strip().upper()
    require(
        frame.startswith(("C", "Q", "EQ")),
        f"{path} has COORDSYS = {frame}; rotate it to equatorial coordinates",
    )
    nside = healpy.get_nside(pixels)

    def lookup(ra: NDArray, dec: NDArray) -> tuple[NDArray, NDArray]:
        value = pixels[healpy.ang2pix(nside, ra, dec, lonlat=True)]
        return value > 0, value

    return lookup


def _mangle(path: str) -> Lookup:
    try:
        import pymangle
    except ImportError as error:
        raise ScatflowError(f"{path} needs pymangle: pip install 'scatflow[mangle]'") from error
    polygons = pymangle.Mangle(path)

    def lookup(ra: NDArray, dec: NDArray) -> tuple[NDArray, NDArray]:
        polygon, weight = polygons.polyid_and_weight(ra, dec)
        return polygon >= 0, weight

    return lookup
