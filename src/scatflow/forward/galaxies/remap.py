"""The cuboid remapping of a periodic cube (Carlson and White 2010)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import require

PAPER_VECTORS = ((1, 1, 0), (1, 0, 1), (1, 0, 0))


@dataclass(frozen=True)
class Cuboid:
    """Another unit cell of a periodic box, spanned by three orthogonalised lattice vectors."""

    box: float
    vectors: tuple[tuple[int, ...], ...] = PAPER_VECTORS

    def __post_init__(self) -> None:
        require(
            [len(vector) for vector in self.vectors] == [3, 3, 3]
            and round(abs(np.linalg.det(self.vectors))) == 1,
            f"the remapping needs three lattice vectors of determinant ±1, not {self.vectors}",
        )

    @cached_property
    def axes(self) -> NDArray:
        """Columns are the cuboid's edge directions in the cube, so `v @ axes` turns a vector."""
        axes, triangle = np.linalg.qr(np.transpose(self.vectors))
        return axes * np.sign(np.diag(triangle))

    @cached_property
    def periods(self) -> NDArray:
        """Rows are the lattice vectors in the cuboid's frame: a lower triangle."""
        return np.tril(self.box * (self.vectors @ self.axes))

    @property
    def sides(self) -> NDArray:
        return np.diag(self.periods)

    def remap(self, positions: NDArray) -> NDArray:
        """Map positions in the cube to positions between 0 and `sides`."""
        turned = positions @ self.axes
        for axis in (2, 1, 0):
            turned -= np.outer(np.floor(turned[:, axis] / self.sides[axis]), self.periods[axis])
        return turned

    def tiles(self, low: NDArray, high: NDArray) -> Iterator[NDArray]:
        """The corners of the cuboid's periodic copies that overlap the region (low, high)."""

        def stack(corner: NDArray, axis: int) -> Iterator[NDArray]:
            if axis < 0:
                yield corner
                return
            first, last = ((edge[axis] - corner[axis]) // self.sides[axis] for edge in (low, high))
            for count in range(int(first), int(last) + 1):
                yield from stack(corner + count * self.periods[axis], axis - 1)

        return stack(np.zeros(3), 2)
