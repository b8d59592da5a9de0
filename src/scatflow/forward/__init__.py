"""Simulators of galaxy catalogues and lensing maps."""
