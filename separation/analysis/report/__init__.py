"""The report on a directory of bags: success rates, faults, timing and the sim-to-real gap."""
