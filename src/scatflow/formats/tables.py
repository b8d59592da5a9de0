"""Tables in NumPy, HDF5, FITS and text files, as named columns."""

import glob
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import ScatflowError, first_few, require

NUMPY = (".npy", ".npz")
HDF5 = (".h5", ".hdf5", ".hdf", ".he5")
FITS = (".fits", ".fit", ".fts", ".fz")
TEXT = (".csv", ".tsv", ".txt", ".dat")
COMPRESSED = (".gz", ".bz2")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns in file order. One may hold a vector per row, or text.

    The columns of a plain array run along its last axis and are called "0", "1", ...
    """

    columns: dict[str, NDArray]
    name: str  # what error messages call it
    named: bool = True  # False where the file gives no names
    attrs: dict[str, float] = field(default_factory=dict)
    array: NDArray | None = None  # all the columns, where they are one array

    def find(self, *names: str) -> str | None:
        """The column called by the first of `names` that is present, in any letter case."""
        for name in names:
            if name in self.columns:
                return name
            alike = [key for key in self.columns if key.casefold() == name.casefold()]
            alike = alike or [key for key in self.columns if plain_name(key) == name.casefold()]
            require(len(alike) < 2, f"{self.name} has several columns like {name}: {alike}")
            if alike:
                return alike[0]
        return None

    def choose(self, name: str) -> str:
        """The column that a user asks for, by name or by number from 0."""
        found = self.find(name)
        if found is None and name.isdecimal() and int(name) < len(self.columns):
            found = list(self.columns)[int(name)]
        if found is None:
            raise ScatflowError(f"{self.name} has no column {name!r}; it has {self.listing}")
        return found

    @property
    def listing(self) -> str:
        return first_few(list(self.columns), 12)

    def is_text(self, name: str) -> bool:
        return self.columns[name].dtype.kind in "OSU"

    def numbers(self, name: str) -> NDArray:
        """One column as native float64."""
        values = self.columns[name]
        require(values.dtype.kind in "biufOSU", f"column {name} of {self.name} is {values.dtype}")
        if self.is_text(name):
            for row, text in enumerate(values.astype(str).ravel().tolist(), start=1):
                require(
                    is_number(text),
                    f"column {name} of {self.name} holds {text!r} in row {row}, not a number",
                )
        return np.array(values, dtype=float)


def read_table(path: str | Path) -> Table:
    """Read a file by its suffix; any suffix that is not a binary format's means text."""
    path = existing_file(path)
    suffix = format_suffix(path)
    with _explained(path):
        if suffix in NUMPY:
            table = _read_numpy(path)
        elif suffix in HDF5:
            table = _read_hdf5(path)
        elif suffix in FITS:
            table = _read_fits(path)
        else:
            from scatflow.formats.tables_text import read_text_table

            table = read_text_table(path)
    require(table.columns, f"{path} holds no table")
    return table


def read_attributes(path: Path) -> dict[str, float]:
    """The numbers at the root of an HDF5 file, without its columns. Other formats give none."""
    if format_suffix(path) not in HDF5:
        return {}
    import h5py

    with _explained(path), h5py.File(path, "r", locking=False) as file:
        return _numbers_among(file.attrs.items())


def as_table(content: Any, name: str) -> Table:
    """Wrap an array, a mapping, or anything with `columns` that it indexes by name."""
    if isinstance(content, Mapping) or hasattr(content, "columns"):
        keys = content if isinstance(content, Mapping) else content.columns
        entries = {str(key): _filled(content[key]) for key in keys}
        return _from_entries(entries, name, getattr(content, "attrs", {}))
    array = _filled(content)
    if array.dtype.names:
        return Table({key: array[key] for key in array.dtype.names}, name)
    require(array.ndim, f"{name} is a single value, not a table")
    block = array[:, None] if array.ndim == 1 else array
    columns = {str(index): block[..., index] for index in range(block.shape[-1])}
    return Table(columns, name, named=False, array=array)


def existing_file(path: str | Path) -> Path:
    path = Path(path).expanduser()
    require(path.exists(), f"{path} does not exist")
    require(path.is_file(), f"{path} is not a file")
    return path


def matching_files(pattern: str | Path) -> list[Path]:
    """A file, the tables in a folder, or a glob's matches, with mock_10 after mock_9."""
    path = Path(pattern).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [p for p in path.glob("[!.]*") if format_suffix(p) in NUMPY + HDF5 + FITS + TEXT]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    found = [p for p in found if p.is_file()]
    require(found, f"no file matches {pattern}")
    return sorted(found, key=natural_order)


def format_suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix


def plain_name(name: str) -> str:
    """A name without its letter case or a unit in brackets: "RA [deg]" gives "ra"."""
    return re.sub(r"[\s-]+", "_", re.sub(r"\s*[\[(].*[\])]$", "", name.strip())).casefold()


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return "_" not in text


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into one line that names the file."""
    try:
        yield
    except ScatflowError:
        raise
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ScatflowError(f"{path} cannot be read: {' '.join(str(error).split())}") from error


def natural_order(path: Path) -> tuple[Sequence[Any], str]:
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)


def _filled(values: Any) -> NDArray:
    """An array in which masked entries are NaN rather than whatever lies under the mask."""
    if np.ma.isMaskedArray(values) and values.dtype.kind in "iuf":
        return np.asarray(np.ma.filled(values.astype(float), np.nan))
    return np.asarray(values)


def _from_entries(entries: dict[str, NDArray], name: str, attrs: Mapping[str, Any]) -> Table:
    """Arrays become columns, record arrays give their fields, and scalars join the attributes."""
    scalars = {key: values for key, values in entries.items() if values.ndim == 0}
    arrays = {key: values for key, values in entries.items() if values.ndim}
    numbers = _numbers_among([*attrs.items(), *scalars.items()])
    if len(arrays) == 1:
        (only,) = arrays.values()
        if only.dtype.names:
            return replace(as_table(only, name), attrs=numbers)
    columns: dict[str, NDArray] = {}
    for key, values in arrays.items():
        columns |= {f: values[f] for f in values.dtype.names or ()} or {key: values}
    return Table(columns, name, attrs=numbers)


def _numbers_among(items: Iterable[tuple[str, Any]]) -> dict[str, float]:
    held = (
        (key, np.asarray(value))
        for key, value in items
        if np.isscalar(value) or hasattr(value, "dtype")
    )
    return {key: float(v.item()) for key, v in held if v.size == 1 and v.dtype.kind in "iuf"}


def _read_numpy(path: Path) -> Table:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return as_table(content, str(path))
        with content:
            return _from_entries(dict(content), str(path), {})
    except ValueError as error:
        raise ScatflowError(
            f"{path} is truncated, is not a NumPy file, or holds pickled objects, "
            "which are never loaded"
        ) from error


def _read_hdf5(path: Path) -> Table:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        group, attrs = file, dict(file.attrs)
        while not any(isinstance(item, h5py.Dataset) and item.ndim for item in group.values()):
            filled = [key for key, item in group.items() if isinstance(item, h5py.Group) and item]
            filled = [key for key in filled if len(group[key])]
            require(filled, f"{path} holds no table")
            require(len(filled) == 1, f"{path} has several groups ({first_few(filled)}); keep one")
            group = group[filled[0]]
            attrs |= group.attrs
        entries = {
            key: np.asarray(item.asstr()[()] if h5py.check_string_dtype(item.dtype) else item[()])
            for key, item in group.items()
            if isinstance(item, h5py.Dataset) and not key.endswith("__table_column_meta__")
        }
    require(
        "pandas_type" not in attrs,
        f"{path} is in pandas' own HDF5 layout, which can hold pickles; save it with to_csv",
    )
    return _from_entries(entries, str(path), attrs)


def _read_fits(path: Path) -> Table:
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        with fits.open(path) as units:
            filled = [unit for unit in units if unit.size]
            require(filled, f"{path} is empty")
            unit = next((unit for unit in filled if not unit.is_image), filled[0])
            if unit.is_image:
                return as_table(np.array(unit.data), str(path))
            return Table({c.name: np.asarray(unit.data[c.name]) for c in unit.columns}, str(path))
