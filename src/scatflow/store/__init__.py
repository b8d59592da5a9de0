"""The summary cache, saved tables and run folders."""
