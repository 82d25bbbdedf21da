"""Errors, config loading, atomic file writes and statistics. Imports no other layer."""
