"""A user's own catalogue files."""
