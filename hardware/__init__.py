"""Device interfaces, robot config, safety limits and drivers. Imports no ROS, MuJoCo or torch."""
