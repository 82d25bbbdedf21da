"""The ROS 2 layer: nodes, message conversion, QoS, and the ros2_control hand driver."""
