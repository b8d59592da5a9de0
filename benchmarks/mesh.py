"""Painting and multipoles on the paper's grid, beside plain NumPy."""

import math
from itertools import product

import numpy as np
from cores import PAPER_SHAPE
from scipy.special import sph_harm_y
from timing import Line, cpu_cost

from scatflow.core.catalog import Field
from scatflow.mesh.geometry import Survey
from scatflow.mesh.painting import paint
from scatflow.summaries.catalogs.multipoles import Multipoles, bin_edges

PAPER_CENTER = (1208, 36, 373)
PAPER_POINTS = 4_100_000  # galaxies and randoms
K_MAX = 0.5


def run(quick: bool = False) -> list[Line]:
    shrink = 3 if quick else 1
    size = np.array(PAPER_SHAPE) // shrink * math.pi / K_MAX
    grid = Survey(PAPER_CENTER, size, PAPER_CENTER).grid(K_MAX)
    rng = np.random.default_rng(0)
    return [
        _painting(grid, PAPER_POINTS // shrink**3, rng),
        _multipoles(grid, rng),
    ]


def _painting(grid, count, rng):
    positions = grid.corner + grid.size * rng.random((count, 3))
    arguments = (positions, rng.uniform(1, 2, count), grid.shape, grid.cells, grid.corner)
    meshes = []
    theirs = cpu_cost(lambda: meshes.append(_numpy_paint(*arguments)), repeats=1)
    difference = np.abs(paint(*arguments) - meshes[0]).max() / meshes[0].max()
    return Line(
        f"TSC painting, {count:,} points on {_cells(grid)}",
        cpu_cost(lambda: paint(*arguments)),
        "NumPy, 27 calls of bincount",
        theirs,
        f"meshes differ by {difference:.0e}",
    )


def _numpy_paint(positions, weights, shape, cells, corner):
    coordinates = ((positions - corner) / cells).T
    nearest = np.floor(coordinates + 0.5)
    offsets = coordinates - nearest
    shares = {-1: (0.5 - offsets) ** 2 / 2, 0: 0.75 - offsets**2, 1: (0.5 + offsets) ** 2 / 2}
    index = {step: (nearest.astype(int) + step) % np.array(shape)[:, None] for step in shares}
    mesh = np.zeros(math.prod(shape))
    for a, b, c in product(shares, repeat=3):
        flat = (index[a][0] * shape[1] + index[b][1]) * shape[2] + index[c][2]
        mesh += np.bincount(flat, weights * shares[a][0] * shares[b][1] * shares[c][2], len(mesh))
    return mesh.reshape(shape)


def _multipoles(grid, rng):
    values = rng.normal(size=grid.shape)
    field = Field(values, grid.cells[0], grid.corner, (1, 0, 0), False, 1, 1)
    multipoles = Multipoles(grid, bin_edges(grid, K_MAX), radial=True)
    return Line(
        f"Survey multipoles P0, P2, P4 on {_cells(grid)}",
        cpu_cost(lambda: multipoles(field)),
        "NumPy FFTs with SciPy's spherical harmonics",
        cpu_cost(lambda: _numpy_multipoles(values, grid, multipoles.edges), repeats=1),
    )


def _numpy_multipoles(values, grid, edges):
    """The same estimator, short of its compensation; m and −m share one complex transform."""

    def angles(x, y, z):
        return np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) % (2 * np.pi)

    cell = grid.cells[0]
    r = np.ix_(*(c + cell * np.arange(n) for c, n in zip(grid.corner, grid.shape, strict=True)))
    k = np.ix_(*(2 * np.pi * np.fft.fftfreq(n, cell) for n in grid.shape))
    in_space, in_modes = angles(*r), angles(*k)
    bins = np.digitize(np.sqrt(sum(axis**2 for axis in k)).ravel(), edges)
    plain, rows = np.fft.fftn(values), []
    for order in (0, 2, 4):
        weighted = sum(
            (2 if m else 1)
            * sph_harm_y(order, m, *in_modes).conj()
            * np.fft.fftn(values * sph_harm_y(order, m, *in_space))
            for m in range(order + 1)
        )
        power = 4 * np.pi * grid.cell_volume**2 * (plain * weighted.conj()).real
        rows.append((np.bincount(bins, power.ravel()) / np.bincount(bins))[1:-1])
    return np.array(rows)


def _cells(grid):
    return " × ".join(map(str, grid.shape))
