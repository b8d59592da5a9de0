"""Statistics of arrays of draws and scores."""
