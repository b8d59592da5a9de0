"""Independent random streams, named by what they are for."""

import numpy as np

from scatflow.core.hashing import digest


def stream(seed: int, *labels: str | int) -> np.random.Generator:
    """Return the generator for one step of one item, e.g. `stream(0, "occupation", mock)`.

    It depends on its arguments alone, so results do not change with the order of the work or
    the number of workers.
    """
    return np.random.default_rng(int(digest([seed, *labels]), 16))
