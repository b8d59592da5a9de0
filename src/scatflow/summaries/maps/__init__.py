"""Summaries of convergence maps."""
