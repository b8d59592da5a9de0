"""Galaxy and random catalogues, from files and from other libraries' objects."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.catalog import Catalog
from scatflow.core.errors import ScatflowError, require
from scatflow.core.files import written_aside
from scatflow.formats.catalog_columns import LARGEST_REDSHIFT, Frame, Roles
from scatflow.formats.tables import Table, as_table, format_suffix, matching_files, read_table

SPEED_OF_LIGHT = 299_792.458  # km/s


def read_catalog(
    path: str | Path,
    names: Mapping[str, str] | None = None,
    frame: Frame | None = None,
    *,
    index: int | None = None,
    randoms: bool = False,
    strict: bool = True,
) -> Catalog:
    """Read sky coordinates or Cartesian positions, with weights, n̄ and velocities if present.

    `names` maps roles (see `catalog_columns.ALIASES`) to columns; unless `strict`, those that
    the file lacks are passed over. `frame` says which coordinates are wanted where a file has
    both or names neither. `index` picks from a stack of catalogues. `randoms` may lack
    redshifts, which are then NaN.
    """
    table = read_table(path)
    if index is not None:
        assert table.array is not None
        table = as_table(table.array[index], f"{table.name}[{index}]")
    return _from_table(table, names or {}, frame, randoms, strict)


def stack_size(path: Path) -> int | None:
    """The number of catalogues in a .npy file of shape (catalogues, objects, columns)."""
    array = read_table(path).array if format_suffix(path) == ".npy" else None
    return len(array) if array is not None and array.ndim == 3 else None


def as_catalog(
    source: Any,
    names: Mapping[str, str] | None = None,
    frame: Frame | None = None,
    *,
    randoms: bool = False,
) -> Catalog:
    """Accept a path, an array, a mapping, or a pandas, astropy or nbodykit catalogue."""
    if isinstance(source, Catalog):
        return _checked(source, randoms)
    if isinstance(source, str | Path):
        return read_catalog(source, names, frame, randoms=randoms, strict=False)
    ranks = getattr(getattr(source, "comm", None), "size", 1)
    require(ranks == 1, f"the catalogue is spread over {ranks} MPI ranks; gather it on one")
    table = as_table(source, "the randoms" if randoms else "the catalogue")
    return _from_table(table, names or {}, frame, randoms, strict=False)


def each_catalog(
    raw: Any, names: Mapping[str, str] | None = None, frame: Frame | None = None
) -> Iterator[Catalog]:
    """Yield the catalogues of a path, glob, folder, stack or object, or of a list of these."""
    if isinstance(raw, str | Path):
        for path in matching_files(raw):
            count = stack_size(path)
            for index in [None] if count is None else range(count):
                yield read_catalog(path, names, frame, index=index, strict=False)
    elif isinstance(raw, list | tuple | Iterator) or getattr(raw, "ndim", None) == 3:
        for item in raw:
            yield from each_catalog(item, names, frame)
    else:
        yield as_catalog(raw, names, frame)


def write_catalog(path: str | Path, catalog: Catalog) -> None:
    """Write HDF5 with nbodykit's column names, and `catalog.attrs` as root attributes."""
    import h5py

    columns = (
        {} if catalog.sky is None else dict(zip(("RA", "DEC", "Z"), catalog.sky.T, strict=True))
    )
    if "Z" in columns and np.isnan(columns["Z"]).all():
        del columns["Z"]
    others = {
        "Position": catalog.positions,
        "Velocity": catalog.velocities,
        "Weight": catalog.weights,
        "NZ": catalog.nbar,
    }
    columns |= {name: values for name, values in others.items() if values is not None}
    with written_aside(Path(path)) as aside, h5py.File(aside, "w") as file:
        for name, values in columns.items():
            file.create_dataset(name, data=values)
        file.attrs.update(catalog.attrs)


def _from_table(
    table: Table, names: Mapping[str, str], frame: Frame | None, randoms: bool, strict: bool
) -> Catalog:
    require(any(values.size for values in table.columns.values()), f"{table.name} is empty")
    require(
        table.array is None or table.array.ndim == 2,
        f"{table.name} is not a catalogue of shape (objects, columns), nor a stack of them in .npy",
    )
    if selection := table.find("selection"):
        keep = table.numbers(selection) != 0
        kept = {k: v[keep] if len(v) == len(keep) else v for k, v in table.columns.items()}
        table = replace(table, columns=kept)
    roles = Roles(table, names, frame, strict)
    cartesian = roles.has("position") or roles.has("x", "y")
    sky = positions = velocities = None
    if (roles.has("ra") or roles.has("dec")) and not (frame == "cartesian" and cartesian):
        sky = _sky(roles, randoms)
    else:
        positions = roles.vectors("position", ("x", "y", "z"))
        require(
            positions is not None,
            f"{table.name} has neither ra, dec, z nor x, y, z among its columns ({table.listing}); "
            "name them with dataset.columns",
        )
        velocities = roles.vectors("velocity", ("vx", "vy", "vz"))
    nbar = roles.read("nbar") if roles.has("nbar") else None
    catalog = Catalog(positions, sky, roles.weights(), velocities, nbar, table.attrs, table.name)
    return _checked(catalog, randoms)


def _sky(roles: Roles, randoms: bool) -> NDArray:
    name = roles.table.name
    ra, dec = roles.read("ra"), roles.read("dec")
    in_radians = len(ra) > 20 and np.abs(ra).max() <= 2 * np.pi and np.abs(dec).max() <= np.pi / 2
    require(
        not in_radians or "ra" in roles.stated,
        f"RA and Dec of {name} look like radians; convert them, or confirm that they are "
        f"degrees with dataset.columns.ra={roles.key('ra')}",
    )
    # Beside x and y, a column called z is a position.
    plain_z = roles.has("z") and ("z" in roles.stated or not roles.has("x", "y"))
    found = [
        role for role in ("redshift", "z", "cz") if roles.has(role) and (role != "z" or plain_z)
    ]
    role = next((role for role in found if role in roles.stated), found[0] if found else None)
    if role is None and randoms:
        return roles.stack([ra, dec, np.full(len(ra), np.nan)])
    z = roles.read(role or "redshift")
    if role == "cz":
        require(z.max() > LARGEST_REDSHIFT, f"column {roles.key('cz')} of {name} is not cz in km/s")
        z = z / SPEED_OF_LIGHT
    elif z.max(initial=0) > LARGEST_REDSHIFT:
        raise ScatflowError(
            f"the redshifts of {name} reach {z.max():g}; if they are cz in km/s, "
            f"set dataset.columns.cz={roles.key(role or 'redshift')}"
        )
    return roles.stack([ra, dec, z])


def _checked(catalog: Catalog, randoms: bool) -> Catalog:
    """Refuse what no catalogue can be, and bring RA into [0, 360)."""
    name, sky = catalog.name, catalog.sky
    require(len(catalog), f"{name} is empty")
    for label, values, shape in (
        ("positions", catalog.positions, (len(catalog), 3)),
        ("velocities", catalog.velocities, (len(catalog), 3)),
        ("sky coordinates", sky, (len(catalog), 3)),
        ("weights", catalog.weights, (len(catalog),)),
        ("n̄ values", catalog.nbar, (len(catalog),)),
    ):
        if values is not None:
            require(
                values.shape == shape, f"{name} has {label} of shape {values.shape}, not {shape}"
            )
            known = values[:, :2] if randoms and values is sky else values
            _refuse(~np.isfinite(known), name, f"{label} that are missing or infinite")
            if values.ndim == 1:
                _refuse(values < 0, name, f"negative {label}")
    if sky is None:
        return catalog
    _refuse(np.abs(sky[:, 0]) > 360, name, "values of RA outside -360 to 360 degrees")
    _refuse(np.abs(sky[:, 1]) > 90, name, "values of Dec outside -90 to 90 degrees")
    _refuse(sky[:, 2] > LARGEST_REDSHIFT, name, f"redshifts above {LARGEST_REDSHIFT:g}, like cz")
    sky = sky.astype(float)
    sky[:, 0] %= 360
    return replace(catalog, sky=sky)


def _refuse(bad: NDArray, name: str, what: str) -> None:
    count = np.count_nonzero(bad)
    require(not count, f"{name} has {count} {what}")
