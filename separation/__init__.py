"""Tactile manipulation skills from MuJoCo to a robot, over ROS 2."""
