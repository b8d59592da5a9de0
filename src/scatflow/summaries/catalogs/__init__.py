"""Summaries of galaxy catalogues."""
