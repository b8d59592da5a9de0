"""A cubic periodic grid and its real Fourier transforms, in single precision."""

from dataclasses import dataclass
from functools import cached_property

import ducc0
import numpy as np
from numpy.typing import NDArray

from scatflow.core.resources import available_cores


@dataclass(frozen=True)
class Lattice:
    """`side`³ points in a box of `box` Mpc/h. Modes are coefficients of the Fourier series."""

    side: int
    box: float

    @property
    def cell(self) -> float:
        return self.box / self.side

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.side,) * 3

    @cached_property
    def k(self) -> tuple[NDArray, ...]:
        """The components of the wavevector, which broadcast to the shape of the modes."""
        full = (2 * np.pi * np.fft.fftfreq(self.side, self.cell)).astype(np.float32)
        return np.ix_(full, full, np.abs(full[: self.side // 2 + 1]))

    @cached_property
    def k_squared(self) -> NDArray:
        kx, ky, kz = self.k
        return kx**2 + ky**2 + kz**2

    @cached_property
    def inverse_k_squared(self) -> NDArray:
        """Zero for the mean and on the Nyquist planes, where a gradient has no sign."""
        inverse = np.zeros_like(self.k_squared)
        np.divide(1, self.k_squared, out=inverse, where=self.k_squared > 0)
        if self.side % 2 == 0:
            nyquist = self.side // 2
            inverse[nyquist] = inverse[:, nyquist] = inverse[:, :, nyquist] = 0
        return inverse

    def to_modes(self, values: NDArray) -> NDArray:
        return ducc0.fft.r2c(values, inorm=2, nthreads=available_cores())

    def to_values(self, modes: NDArray) -> NDArray:
        """Transform back, using `modes` as scratch space."""
        return ducc0.fft.c2r(
            modes,
            lastsize=self.side,
            forward=False,
            nthreads=available_cores(),
            allow_overwriting_input=True,
        )

    def points(self, index: NDArray) -> NDArray:
        """The positions, shape (n, 3), of the points with these flat indices."""
        coordinates = np.stack(np.unravel_index(index, self.shape), axis=1, dtype=np.float32)
        return coordinates * np.float32(self.cell)


def wrap(positions: NDArray, box: float) -> NDArray:
    """Return positions in [0, box)."""
    wrapped = positions - box * np.floor(positions / box)
    # Rounding can leave a value on the far face, or just below zero.
    wrapped[(wrapped >= box) | (wrapped < 0)] = 0
    return wrapped
