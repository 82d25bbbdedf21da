"""The rclpy nodes of a run. `python -m separation.ros.nodes NAME RUN_DIRECTORY` starts one."""
