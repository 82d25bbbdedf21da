"""Hardware drivers. None is imported here, because each needs its own optional library."""
