"""The verdicts on an observation. Cheap to import, for printing a stored report."""

SIGNIFICANCE = 0.05
TRUSTED, FLAGGED, UNCHECKED = "consistent", "out of distribution", "unchecked"
