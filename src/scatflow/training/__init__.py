"""Lightning modules, callbacks, loggers and searches."""
