"""Credible regions of pairs of parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.path import Path
from numpy.typing import NDArray

from scatflow.report.figures.density import LEVELS, Marginal, joint_density

OPACITIES, LINE_WIDTHS = (0.2, 0.38), (0.5, 1.1)  # for each of LEVELS


def draw_contours(
    ax: Axes,
    pairs: Iterable[tuple[Marginal, Marginal, NDArray, NDArray]],
    style: dict[str, Any],
    filled: bool,
) -> None:
    """Each pair is two marginals, and where their nodes lie on `ax`.

    All of them share one artist per level, which is several times quicker than `ax.contour`.
    """
    lines: list[list[Any]] = [[] for _ in LEVELS]
    areas: list[list[Path]] = [[] for _ in LEVELS]
    for x, y, x_places, y_places in pairs:
        density, heights = joint_density(x, y)
        tracer: Any = contour_generator(
            x_places, y_places, density, line_type="Separate", fill_type="OuterCode"
        )
        for level, height in enumerate(heights):
            lines[level] += tracer.lines(height)
            areas[level] += map(Path, *tracer.filled(height, np.inf)) if filled else []
    for paths, curves, opacity, width in zip(areas, lines, OPACITIES, LINE_WIDTHS, strict=True):
        shade = PathCollection(paths, facecolors=style["color"], linewidths=0, alpha=opacity)
        ax.add_collection(shade, autolim=False)
        ax.add_collection(LineCollection(curves, linewidths=width, **style), autolim=False)
