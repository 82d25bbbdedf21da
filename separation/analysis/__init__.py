"""Reports of recorded trials, and their comparison with simulation."""
