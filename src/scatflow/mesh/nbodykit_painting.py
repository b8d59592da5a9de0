"""Painting through nbodykit, for those who want its meshes rather than ours."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scatflow.core.errors import ScatflowError


def paint_with_nbodykit(
    positions: NDArray,
    weights: NDArray | None,
    shape: tuple[int, ...],
    cell: ArrayLike,
    corner: ArrayLike = (0.0, 0.0, 0.0),
) -> NDArray:
    """The same as `painting.paint`, on this process alone."""
    try:
        from mpi4py import MPI
        from nbodykit.source.catalog import ArrayCatalog
    except ImportError as error:
        raise ScatflowError(
            "summary.painter=nbodykit needs nbodykit: pip install 'scatflow[nbodykit]'"
        ) from error
    size = np.multiply(shape, cell)
    columns = {
        "Position": (positions - np.asarray(corner)) % size,
        "Weight": np.ones(len(positions)) if weights is None else weights,
    }
    mesh = ArrayCatalog(columns, comm=MPI.COMM_SELF).to_mesh(
        Nmesh=shape, BoxSize=size, dtype="f8", resampler="tsc", compensated=False, interlaced=False
    )
    return np.array(mesh.to_real_field(normalize=False))
