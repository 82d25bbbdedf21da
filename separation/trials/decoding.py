"""Decoding ROS messages to signal arrays, without rclpy, for both live and recorded messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array
from separation.trials.topics import IMAGE, JOINTS, TOPICS


def to_nanoseconds(time: Any) -> int:
    return int(time.sec * 10**9 + time.nanosec)


def get_stamp_ns(message: Any) -> int:
    return to_nanoseconds(message.header.stamp)


def get_joint_names(robot: RobotConfig, signal: str) -> Sequence[str]:
    device = signal.partition("/")[0]
    section = getattr(robot, device)
    return [section.joint_name] if device == "gripper" else section.joint_names


def select_joint_positions(topic: str, message: Any, names: Sequence[str]) -> list[float]:
    positions = dict(zip(message.name, message.position, strict=False))
    if missing := [name for name in names if name not in positions]:
        raise DeviceError(
            f"{topic} has no position for {', '.join(missing)}. "
            "Publish every joint that the robot file names."
        )
    if not len(positions) == len(message.name) == len(message.position):
        raise DeviceError(f"{topic} must name each joint once, and give each one position.")
    return [positions[name] for name in names]


def decode_signal(robot: RobotConfig, signal: str, message: Any) -> Array:
    """Return the array that `hardware.signals` describes. Joints are matched by name."""
    message_type = TOPICS[signal].type
    if message_type == JOINTS:
        values = select_joint_positions(signal, message, names := get_joint_names(robot, signal))
        if signal == signals.GRIPPER_JOINTS:
            values.append(dict(zip(message.name, message.effort, strict=False)).get(names[0], 0.0))
        return np.array(values)
    if message_type == IMAGE:
        pixels = np.frombuffer(message.data, ">f4" if message.is_bigendian else "<f4")
        image = pixels.reshape(message.height, message.width, -1).astype(float)
        return image[..., 0] if image.shape[2] == 1 else image
    point, rotation = message.pose.position, message.pose.orientation
    pose = [point.x, point.y, point.z, rotation.x, rotation.y, rotation.z, rotation.w]
    return np.array(pose if signal == signals.ARM_POSE else pose[:3])
