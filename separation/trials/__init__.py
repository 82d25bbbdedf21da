"""Trials: their sequence, their bags and their results. None of it needs ROS."""
