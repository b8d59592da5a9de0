"""What every summarizer offers."""

from collections.abc import Iterable
from typing import Any, Protocol

from numpy.typing import NDArray

from scatflow.core.table import Column, Recipe


class Summarizer(Protocol):
    """Turns catalogues or maps into rows.

    It pickles cheaply, to reach worker processes, and builds its filters on first use.
    """

    @property
    def columns(self) -> tuple[Column, ...]:
        """Labels of all columns, before any scale cut."""

    @property
    def recipe(self) -> Recipe:
        """Keys the cache and is saved with tables and models. It holds an algorithm version."""

    def __call__(self, inputs: Iterable[Any]) -> NDArray:
        """Return float64 rows, shape (inputs, columns). No row depends on another input."""
