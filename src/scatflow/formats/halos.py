"""Halo catalogues, read into host halos in Mpc/h, km/s and Msun/h."""

import re
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from scatflow.core.catalog import Halos
from scatflow.core.errors import ScatflowError, first_few, require
from scatflow.formats.tables import read_table

POSITION, VELOCITY = ("x", "y", "z"), ("vx", "vy", "vz")
KPC = 1e-3

_GROUP_HEADER = np.dtype(
    [("here", "<i4"), ("groups", "<i4"), ("ids_here", "<i4"), ("ids", "<u8"), ("files", "<u4")]
)
_BYTES_PER_GROUP = 84


@dataclass(frozen=True)
class _Found:
    """What a file holds, already in our units. Not every format states its box and redshift."""

    positions: NDArray
    velocities: NDArray
    mass: NDArray
    concentration: NDArray | None = None
    radius: NDArray | None = None  # set where subhalos are still to be dropped
    box: float | None = None
    redshift: float | None = None


def read_halos(path: str | Path, box: float | None = None, redshift: float | None = None) -> Halos:
    """Read the host halos of one snapshot.

    `box` and `redshift` are needed where the format does not state them, and checked where it does.
    """
    path = Path(path)
    files = halo_files(path)
    try:
        if files[0].suffix == ".asdf":
            found = _read_compaso(path)
        elif files[0].name.startswith("group_tab_"):
            found = _read_group_tab(files, _settle(path, "redshift", None, redshift))
        elif path.suffix == ".list":
            found = _read_list(path)
        else:
            found = _read_arrays(path)
    except ScatflowError:
        raise
    except (ValueError, OSError) as error:
        reason = " ".join(str(error).split())
        raise ScatflowError(f"{path} cannot be read as a halo catalogue: {reason}") from error
    box = _settle(path, "box", found.box, box)
    _check_values(path, found, box)

    positions = np.asarray(found.positions, dtype=float) % box % box  # twice: −1e-17 rounds to box
    hosts = found.mass > 0
    if found.radius is not None:
        hosts &= outside_heavier(positions, found.mass, found.radius, box)
    require(hosts.any(), f"{path} holds no host halo")
    return Halos(
        positions=positions[hosts],
        velocities=found.velocities[hosts].astype(float),
        mass=found.mass[hosts].astype(float),
        box=box,
        redshift=_settle(path, "redshift", found.redshift, redshift),
        concentration=None if found.concentration is None else found.concentration[hosts],
    )


def halo_files(path: Path) -> list[Path]:
    """Every file that decides the catalogue at `path`."""
    require(path.exists(), f"{path} does not exist")
    if path.name.startswith("group_tab_"):
        return sorted(path.parent.glob(f"{path.stem}.*"))
    if path.is_file():
        return [path]
    files = sorted(path.glob("group_tab_*")) or sorted(path.glob("halo_info/*.asdf"))
    require(files, f"{path} holds neither group_tab files nor a CompaSO halo_info folder")
    return files


def outside_heavier(positions: NDArray, mass: NDArray, radius: NDArray, box: float) -> NDArray:
    """Whether each halo's centre lies outside the radius of every heavier halo.

    Of two equal masses, the earlier counts as the heavier.
    """
    nearby = KDTree(positions, boxsize=box).query_ball_point(positions, radius)
    outer = np.repeat(np.arange(len(mass)), [len(found) for found in nearby])
    inner = np.fromiter(chain.from_iterable(nearby), int)
    lighter = (mass[inner] < mass[outer]) | ((mass[inner] == mass[outer]) & (inner > outer))
    return np.bincount(inner[lighter], minlength=len(mass)) == 0


def _settle(path: Path, key: str, stated: float | None, given: float | None) -> float:
    if stated is None:
        if given is None:
            raise ScatflowError(f"{path} does not state its {key}; set dataset.{key}")
        return given
    # A snapshot falls on a time step, a little off its nominal redshift.
    slack = 0.02 * (1 + stated) if key == "redshift" else 1e-4 * stated
    require(
        given is None or abs(given - stated) <= slack,
        f"{path} has {key} {stated:g}, but dataset.{key} is {given}",
    )
    return stated


def _check_values(path: Path, found: _Found, box: float) -> None:
    for name in ("positions", "velocities", "mass"):
        bad = np.count_nonzero(~np.isfinite(getattr(found, name)))
        require(not bad, f"{path}: {bad} values of {name} are not finite")
    if found.concentration is not None:
        bad = np.count_nonzero(np.isnan(found.concentration) & (found.mass > 0))
        require(not bad, f"{path}: {bad} concentrations are NaN")
    span = np.ptp(found.positions, axis=0).max() if len(found.mass) else 0
    require(
        span <= 1.02 * box,
        f"{path}: positions span {span:g}, more than the box of {box:g}; are they in Mpc/h?",
    )
    heaviest = found.mass.max(initial=0)
    require(
        not 0 < heaviest < 1e6,
        f"{path}: the largest mass is {heaviest:g}; masses must be in Msun/h, without a logarithm",
    )


def _read_list(path: Path) -> _Found:
    """Rockstar and consistent-trees lists: names on the first line, and radii in kpc/h."""
    with path.open(encoding="utf-8") as file:
        header = list(takewhile(lambda line: line.startswith("#"), file))
    require(header, f"{path} does not start with a line of column names")
    names = [re.sub(r"\(\d+\)$", "", name).lower() for name in header[0][1:].split()]
    # Rockstar names its radius after its main mass definition, which need not be the virial one.
    radius = next((name for name in names if re.fullmatch(r"r(vir|\d+[bc])", name)), "rvir")
    needed = [*POSITION, *VELOCITY, "mvir", radius, "rs"]
    missing = [name for name in needed if name not in names]
    require(not missing, f"{path} has no column {first_few(missing)}; it has {first_few(names)}")
    used = sorted({names.index(name) for name in [*needed, "pid", "scale"] if name in names})
    table = pd.read_csv(path, sep=r"\s+", comment="#", header=None, usecols=used, dtype=float)
    table.columns = [names[index] for index in used]
    if "pid" in table:
        table = table[table["pid"] == -1]

    box = _header_number(header, r"box size\s*[:=]")
    a = _header_number(header, r"^#a =")
    if "scale" in table and len(table):
        require(table["scale"].nunique() == 1, f"{path} holds more than one snapshot")
        a = table["scale"].iloc[0]
    return _Found(
        positions=table[list(POSITION)].to_numpy(),
        velocities=table[list(VELOCITY)].to_numpy(),
        mass=table["mvir"].to_numpy(),
        concentration=(table[radius] / table["rs"]).fillna(0).to_numpy(),
        radius=None if "pid" in table else table[radius].to_numpy() * KPC,
        box=box,
        redshift=None if a is None else float(1 / a - 1),
    )


def _header_number(header: list[str], label: str) -> float | None:
    match = re.search(label + r"\s*([-+.\deE]+)", "".join(header), re.IGNORECASE | re.MULTILINE)
    return float(match[1]) if match else None


def _read_arrays(path: Path) -> _Found:
    """Any table of host halos in our units, with named columns or in a fixed order."""
    table = read_table(path)
    if table.named:
        wanted = [*POSITION, *VELOCITY, table.find("mass", "mvir") or "mass"]
        wanted += filter(None, [table.find("concentration")])
        names = [table.choose(name) for name in wanted]
    else:
        names = list(table.columns)
        require(
            len(names) in (7, 8),
            f"{path} has {len(names)} columns, not x, y, z, vx, vy, vz, mass and perhaps "
            "concentration",
        )
    values = np.stack([table.numbers(name) for name in names], axis=-1)
    require(values.ndim == 2, f"{path} has shape {values.shape}; give each box its own file")
    return _Found(
        positions=values[:, :3],
        velocities=values[:, 3:6],
        mass=values[:, 6],
        concentration=values[:, 7] if len(names) == 8 else None,
        box=table.attrs.get("box"),
        redshift=table.attrs.get("redshift"),
    )


def _read_group_tab(files: list[Path], redshift: float) -> _Found:
    """Quijote's friends-of-friends groups: each file has a header and then one block per field."""
    blocks = []
    for file in files:
        require(file.stat().st_size >= _GROUP_HEADER.itemsize, f"{file} is cut short")
        header = np.fromfile(file, _GROUP_HEADER, count=1)[0]
        n = int(header["here"])
        require(
            file.stat().st_size == _GROUP_HEADER.itemsize + n * _BYTES_PER_GROUP,
            f"{file} does not have the size of its {n} groups",
        )
        require(
            header["files"] == len(files),
            f"{file} is one of {header['files']} files, but {len(files)} were found",
        )
        # The lengths and the offsets come first.
        values = np.fromfile(file, "<f4", count=7 * n, offset=_GROUP_HEADER.itemsize + 8 * n)
        blocks.append(np.split(values.astype(float), [n, 4 * n]))
    mass, positions, velocities = map(np.concatenate, zip(*blocks, strict=True))
    return _Found(
        positions.reshape(-1, 3) * KPC, velocities.reshape(-1, 3) * (1 + redshift), mass * 1e10
    )


def _read_compaso(path: Path) -> _Found:
    """AbacusSummit's cleaned CompaSO halos, at the centres of their largest subhalos."""
    try:
        from abacusnbody.data.compaso_halo_catalog import CompaSOHaloCatalog
    except ImportError as error:
        raise ScatflowError(f"reading {path} needs: pip install 'scatflow[abacus]'") from error
    fields = ["N", "x_L2com", "v_L2com", "r25_L2com", "r98_L2com"]
    catalog = CompaSOHaloCatalog(path, cleaned=True, fields=fields)
    count, positions, velocities, r25, r98 = (np.asarray(catalog.halos[name]) for name in fields)
    box = catalog.header["BoxSize"]
    return _Found(
        positions=positions + box / 2,
        velocities=velocities,
        mass=count * catalog.header["ParticleMassHMsun"],
        concentration=r98 / r25,  # the proxy of AbacusHOD
        box=box,
        redshift=catalog.header["Redshift"],
    )
