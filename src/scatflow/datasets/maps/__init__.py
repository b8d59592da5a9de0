"""Datasets of convergence maps: from files, from the challenge, or simulated."""
