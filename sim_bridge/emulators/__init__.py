"""Protocol-level device emulators, which connect the real drivers to a simulated world."""
