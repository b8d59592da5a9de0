"""The families of distortions and their default strengths. Cheap to import."""

import math
from dataclasses import dataclass

from scatflow.core.errors import require, require_choice

# Weak, medium and strong. On the default simulated maps, the scattering coefficients barely
# detect the medium one. They hardly see phases at all.
STRENGTHS: dict[str, tuple[float, float, float]] = {
    "rescale": (1.3, 1.5, 2.0),  # factor on the signal
    "baryons": (0.4, 0.7, 0.95),  # fraction of the signal's power lost on the smallest scales
    "blur": (0.2, 0.32, 0.5),  # Gaussian width in pixels
    "phases": (0.3, 0.6, 1.0),  # largest turn of a Fourier phase, in units of π
    "noise_level": (1.05, 1.16, 1.3),  # factor on the noise
    "correlated_noise": (0.07, 0.14, 0.25),  # fraction of the noise variance that is smooth
    "stripes": (0.12, 0.23, 0.35),  # amplitude, in units of the noise
    "point_sources": (7.0, 14.0, 20.0),  # height, in units of the noise
}

# These are added on top, so they also suit maps that are already noisy.
ADDITIVE = ("stripes", "point_sources")

FRACTIONS = ("baryons", "phases", "correlated_noise")


@dataclass(frozen=True)
class Distortion:
    """One family at one strength."""

    family: str
    strength: float

    def __post_init__(self) -> None:
        require_choice("the distortion", self.family, tuple(STRENGTHS))
        most = 1 if self.family in FRACTIONS else math.inf
        require(
            0 <= self.strength <= most and math.isfinite(self.strength),
            f"the strength of {self.family} must lie between 0 and {most}, not {self.strength}",
        )
