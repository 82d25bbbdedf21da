"""MuJoCo plants, sensor models, batched tasks and wire-level emulators. No ROS or torch."""
