"""Equal-area cells in RA and sin Dec, numbered like mangle's simple pixels.

At level n there are 2^n rows, from the north pole down, of 2^n cells from RA = 0.
"""

import numpy as np
from numpy.typing import NDArray

from scatflow.mesh.sky import directions

LEVEL = 8  # cells of 0.6 deg²


def cell_bounds(cells: NDArray, level: int = LEVEL) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """The western and eastern RA in degrees, and the southern and northern sin Dec."""
    side = 2**level
    row, column = np.divmod(cells, side)
    west, north = 360 * column / side, 1 - 2 * row / side
    return west, west + 360 / side, north - 2 / side, north


def enclosing_circles(level: int = LEVEL) -> tuple[NDArray, NDArray]:
    """A centre (unit vector) and a radius (radians) around each cell of a level above 1."""
    west, east, *sines = cell_bounds(np.arange(4**level), level)
    south, north = np.degrees(np.arcsin(sines))
    centers = directions((west + east) / 2, (south + north) / 2)
    cosines = [np.sum(centers * directions(west, dec), axis=1) for dec in (south, north)]
    return centers, np.arccos(np.min(cosines, axis=0)) + 1e-6
