"""The ten directions of the 3D wavelets."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

GOLDEN = (1 + 5**0.5) / 2


def orientations(los: tuple[float, ...] = (0.0, 0.0, 1.0)) -> NDArray:
    """Half the vertices of a dodecahedron with one vertex on the unit vector `los`: (10, 3).

    They are sorted by their angle to `los`, then by azimuth.
    """
    signs = np.array(list(product((1, -1), repeat=3)))
    rectangles = [np.roll(signs[:4] * (0, GOLDEN, 1 / GOLDEN), turn, axis=1) for turn in range(3)]
    vertices = np.concatenate([signs, *rectangles]) / 3**0.5
    upright = vertices @ _rotation((0, 1, 0), np.arctan(GOLDEN**-2)).T
    upper = upright[upright[:, 2] > 0]
    x, y, z = upper.round(9).T + 0.0
    upper = upper[np.lexsort((np.arctan2(y, x) % (2 * np.pi), -z))]

    sine = np.hypot(los[0], los[1])
    # From z to -z every way is as short as any other; turn about y.
    axis = (-los[1] / sine, los[0] / sine, 0) if sine else (0, 1, 0)
    return upper @ _rotation(axis, np.arctan2(sine, los[2])).T


def _rotation(axis: tuple[float, ...], angle: float) -> NDArray:
    cross = np.cross(np.eye(3), axis)
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
