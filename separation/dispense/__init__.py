"""Dispensing an order: a given number of parts, delivered in one or more grasps."""
