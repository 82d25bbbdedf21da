"""The command line, and the only layer that prints."""
