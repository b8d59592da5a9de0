"""Flows, compressors, posteriors and detectors."""
