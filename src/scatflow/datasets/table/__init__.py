"""A user's own table of summaries and parameters."""
