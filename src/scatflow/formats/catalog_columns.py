"""Which column of a table plays which role in a catalogue."""

import re
from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import ScatflowError, require
from scatflow.formats.tables import Table, as_table, plain_name

Frame = Literal["sky", "cartesian"]

ALIASES = {
    "ra": ("ra", "ra_deg", "raj2000", "ra_j2000", "right_ascension"),
    "dec": ("dec", "dec_deg", "dej2000", "decj2000", "dec_j2000", "decl", "declination"),
    "redshift": ("z_obs", "zobs", "z_rsd", "redshift", "z_spec", "zspec"),
    "cz": ("cz",),
    "x": ("x", "pos_x"),
    "y": ("y", "pos_y"),
    "z": ("z", "pos_z"),
    "vx": ("vx", "v_x", "vel_x"),
    "vy": ("vy", "v_y", "vel_y"),
    "vz": ("vz", "v_z", "vel_z"),
    "position": ("position", "positions", "pos", "xyz"),
    "velocity": ("velocity", "velocities", "vel"),
    "weight": ("weight", "weights", "w", "wt"),
    "nbar": ("nz", "nbar", "n_bar"),
}
BOSS_WEIGHTS = ("weight_systot", "weight_noz", "weight_cp")
FOREIGN_UNIT = re.compile(r"[\[(]\s*(rad|hour|hms|arc|kpc|gpc|mpc\s*[\])])", re.IGNORECASE)
LARGEST_REDSHIFT = 20.0


class Roles:
    """Finds columns by the user's `names` first, then by their usual names, or by position.

    A role named "none" is left unread. Unless `strict`, names that the table lacks are passed
    over: randoms and observed files seldom have all the columns of the mocks.
    """

    def __init__(
        self, table: Table, names: Mapping[str, str], frame: Frame | None, strict: bool
    ) -> None:
        table = _unwrapped(table, names)
        for role in names:
            require(role in ALIASES, f"{role} is not one of the roles {', '.join(ALIASES)}")
        self.table = table
        self.stated: dict[str, str | None] = {}
        for role, name in names.items():
            if str(name).lower() == "none":
                self.stated[role] = None
            elif strict or table.find(str(name)):
                self.stated[role] = table.choose(str(name))
        self._guessed: dict[str, str] = {}
        if not table.named and not self.stated.keys() & {"ra", "x"}:
            self._guessed = _by_position(table, frame, set(self.stated.values()), self.stated)

    def key(self, role: str) -> str | None:
        if role in self.stated:
            return self.stated[role]
        key = self._guessed.get(role) or self.table.find(*ALIASES[role])
        return None if key in self.stated.values() else key

    def has(self, *roles: str) -> bool:
        return all(self.key(role) is not None for role in roles)

    def read(self, role: str, width: int = 1) -> NDArray:
        key = self.key(role)
        if key is None:
            raise ScatflowError(
                f"{self.table.name} has no {role} column among {self.table.listing}; "
                f"name it with dataset.columns.{role}"
            )
        return self._finite(key, width)

    def vectors(self, whole: str, parts: tuple[str, str, str]) -> NDArray | None:
        """A vector column, or its three components."""
        if self.has(whole) and parts[0] not in self.stated:
            return self.read(whole, width=3)
        if not self.has(parts[0]) and not self.has(parts[1]):
            return None
        return self.stack([self.read(part) for part in parts])

    def stack(self, columns: list[NDArray]) -> NDArray:
        lengths = sorted({len(column) for column in columns})
        require(len(lengths) == 1, f"{self.table.name} has columns of different lengths: {lengths}")
        return np.stack(columns, axis=-1)

    def weights(self) -> NDArray | None:
        table = self.table
        if "weight" in self.stated:
            return self.read("weight") if self.has("weight") else None
        boss = [key for key in map(table.find, BOSS_WEIGHTS) if key]
        if len(boss) == len(BOSS_WEIGHTS):
            systematic, no_redshift, close_pair = map(self._finite, boss)
            return systematic * (no_redshift + close_pair - 1)
        if self.has("weight"):
            return self.read("weight")
        unknown = [k for k in table.columns if "weight" in k.lower() and "fkp" not in k.lower()]
        require(
            not unknown,
            f"{table.name} has {', '.join(unknown)}; "
            "choose with dataset.columns.weight=NAME, or =none for no weights",
        )
        return None

    def _finite(self, key: str, width: int = 1) -> NDArray:
        values, where = self.table.numbers(key), f"column {key} of {self.table.name}"
        require(not FOREIGN_UNIT.search(key), f"{where} is not in degrees or Mpc/h; convert it")
        require(
            values.ndim == 1 if width == 1 else values.shape[1:] == (width,),
            f"{where} has shape {values.shape}, but should hold {width} per object",
        )
        bad = np.flatnonzero(~np.isfinite(values)) // width
        if len(bad):
            raise ScatflowError(
                f"{where} has {len(bad)} missing or infinite values, the first in row {bad[0] + 1}"
            )
        return values


def _unwrapped(table: Table, names: Mapping[str, str]) -> Table:
    """Treat a file that holds one two-dimensional array as that array."""
    if table.named and len(table.columns) == 1 and "position" not in names:
        ((key, only),) = table.columns.items()
        if only.ndim == 2 and (plain_name(key) not in ALIASES["position"] or only.shape[1] != 3):
            plain = as_table(only, table.name)
            return Table(plain.columns, table.name, False, table.attrs, only)
    return table


def _by_position(
    table: Table, frame: Frame | None, taken: set[str | None], stated: Mapping[str, str | None]
) -> dict[str, str]:
    """Read the usual layouts of columns without names, and refuse any other."""
    unclear = (
        f"{table.name} has {len(table.columns)} columns without names whose meaning is unclear; "
        "give their numbers, as in dataset.columns.x=0 or dataset.columns.ra=0"
    )
    keys = list(table.columns)
    require(len(keys) >= 2 and not any(map(table.is_text, keys[:3])), unclear)
    first = [table.numbers(key) for key in keys[:3]]
    require(len(first[0]) < 3 or not (np.diff(first[0]) == 1).all(), unclear)
    angles = not ((np.abs(first[0]) > 360).any() or (np.abs(first[1]) > 90).any())
    if frame is None:
        far = len(first) == 3 and "cz" not in stated and (first[2] > LARGEST_REDSHIFT).any()
        require(not (angles and far), unclear)
        frame = "sky" if angles else "cartesian"
    roles = ["ra", "dec", "redshift"] if frame == "sky" else ["x", "y", "z"]
    guessed = dict(zip(roles, keys, strict=False))
    rest = [key for key in keys[3:] if key not in taken]
    if len(rest) == 1 and "weight" not in stated:
        require(0.1 <= np.median(table.numbers(rest[0])) <= 5, unclear)
        guessed["weight"] = rest[0]
    elif frame == "cartesian" and len(rest) >= 3 and "vx" not in stated:
        motions = [table.numbers(key) for key in rest[:3]]
        require(all(abs(v.mean()) < v.std() and 10 < v.std() < 5000 for v in motions), unclear)
        guessed |= dict(zip(("vx", "vy", "vz"), rest, strict=False))
    else:
        require(not rest or stated, unclear)
    return guessed
