"""Wavelet scattering transforms in two and three dimensions."""
