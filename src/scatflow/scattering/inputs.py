"""Checking what users pass to a transform, and answering in the same kind of array."""

import sys
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scatflow.core.errors import require
from scatflow.scattering.plan import Shape


def checked_shape(shape: Any, axes: int) -> Shape:
    sides = tuple(shape) if np.iterable(shape) else (shape,)
    require(
        len(sides) == axes and all(isinstance(side, Integral) and int(side) > 0 for side in sides),
        f"shape must be {axes} positive integers, not {shape}",
    )
    return tuple(map(int, sides))


def checked_count(name: str, value: Any) -> int:
    require(
        isinstance(value, Integral) and int(value) > 0,
        f"{name} must be a positive integer, not {value!r}",
    )
    return int(value)


def real_array(given: Any, what: str) -> NDArray:
    """Return an array or tensor as a NumPy array. A memory-mapped one is not read."""
    if _is_tensor(given):
        given = given.detach().cpu()
        given = (given.float() if given.is_floating_point() else given).numpy()
    require(not np.ma.is_masked(given), f"{what} must not be a masked array; fill it first")
    array = np.asarray(given)
    require(array.dtype.kind in "biuf", f"{what} must hold real numbers, not {array.dtype}")
    return array


def as_float32(array: NDArray) -> NDArray:
    """Convert silently: what overflows becomes infinite, and callers refuse that."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, np.float32)


def like(given: Any, result: NDArray) -> Any:
    """Return `result` as it is for an array, and as a tensor beside `given` for a tensor."""
    if not _is_tensor(given):
        return result
    torch = sys.modules["torch"]
    dtype = torch.promote_types(given.dtype, torch.float32)
    return torch.from_numpy(result).to(given.device, dtype)


def _is_tensor(given: Any) -> bool:
    # Whoever holds a tensor has imported torch already.
    return "torch" in sys.modules and isinstance(given, sys.modules["torch"].Tensor)
