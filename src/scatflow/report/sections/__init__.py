"""The tables and sentences for each entry of a report."""
