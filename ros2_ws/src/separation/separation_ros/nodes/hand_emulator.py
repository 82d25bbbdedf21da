"""Emulates the topics of a ros2_control impedance controller for a simulated hand."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState

from separation.hardware.drivers.ros2_control import ROS2_CONTROL
from separation.hardware.signals import HAND_JOINTS
from separation.ros.nodes.run_node import RunNode
from separation.sim_bridge.emulators.base import Link
from separation.sim_bridge.world import World
from separation.trials.topics import CONTROLLER_COMMANDS, TOPICS

CONTROLLER, JOINT_STATES = "sim/hand_controller", "sim/joint_states"


class HandEmulator:
    """Serves the joints in the reverse of the robot file's order, to test matching by name."""

    def __init__(self, node: RunNode, world: World, lock: AbstractContextManager[Any]) -> None:
        assert node.run_config.robot.hand is not None
        self.link = Link.HEALTHY
        self.driver = {
            "name": ROS2_CONTROL,
            "joint_states": node.run_config.resolve_topic(JOINT_STATES),
            "commands": node.run_config.resolve_topic(f"{CONTROLLER}/commands"),
        }
        self._node, self._world, self._lock, self._hand = (
            node,
            world,
            lock,
            node.run_config.robot.hand,
        )
        self._joint_names = list(self._hand.joint_names[::-1])
        self._state_publisher = node.create_topic_publisher(JOINT_STATES, TOPICS[HAND_JOINTS])
        self._command_subscription: Any = None
        node.create_service(GetParameters, f"{CONTROLLER}/get_parameters", self._get_parameters)

    def publish_joint_state(self) -> None:
        self._set_connected(self.link is not Link.DISCONNECTED)
        if self.link in (Link.SILENT, Link.DISCONNECTED):
            return
        with self._lock:
            joints_rad, target_rad = (
                self._world.read_sensors("hand")[HAND_JOINTS],
                self._world.target("hand"),
            )
        if self.link is Link.GARBAGE:
            joints_rad = np.full_like(joints_rad, np.nan)
        torque_nm = self._hand.limits.stiffness_nm_rad * (target_rad - joints_rad)
        state = JointState(
            name=self._joint_names,
            position=joints_rad[::-1].tolist(),
            effort=torque_nm[::-1].tolist(),
        )
        state.header.stamp = self._node.get_clock().now().to_msg()
        self._state_publisher.publish(state)

    def _set_connected(self, is_connected: bool) -> None:
        if is_connected and self._command_subscription is None:
            name = self.driver["commands"]
            self._command_subscription = self._node.create_topic_subscription(
                name, self._on_command, 1, CONTROLLER_COMMANDS
            )
        elif not is_connected and self._command_subscription is not None:
            self._node.destroy_subscription(self._command_subscription)
            self._command_subscription = None

    def _on_command(self, message: Any) -> None:
        if self.link is not Link.SILENT and len(message.data) == len(self._joint_names):
            with self._lock:
                self._world.apply_target("hand", np.array(message.data[::-1]))

    def _get_parameters(self, request: Any, response: Any) -> Any:
        response.values = [
            Parameter(
                name, value=self._joint_names if name == "joints" else None
            ).get_parameter_value()
            for name in request.names
        ]
        return response
