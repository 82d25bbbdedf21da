"""Conversion between signal arrays and ROS messages."""

import array
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image, JointState

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array
from separation.trials.decoding import decode_signal, get_joint_names
from separation.trials.topics import IMAGE, JOINTS, POSE, TOPICS


class Codec:
    """Encodes and decodes one robot's signals, with its joint names, shapes and base frame."""

    def __init__(self, robot: RobotConfig) -> None:
        self._robot, self._shapes = robot, robot.get_signal_shapes()
        self._base_frame = robot.arm.base_frame if robot.arm else ""
        self._orientation = [0.0, 0.0, 0.0, 1.0]

    def encode(self, signal: str, values: Array, time_ns: int) -> Any:
        """Return `values` as the ROS message of the topic `signal`, stamped with `time_ns`."""
        message_type = TOPICS[signal].type
        if message_type == JOINTS:
            message = JointState(name=list(get_joint_names(self._robot, signal)))
            positions = values.tolist()
            if signal == signals.GRIPPER_JOINTS:
                message.effort = array.array("d", [positions.pop()])
            message.position = array.array("d", positions)
        elif message_type == IMAGE:
            rows, cols, channels = np.atleast_3d(values).shape
            message = Image(height=rows, width=cols, encoding=f"32FC{channels}")
            message.step = 4 * cols * channels
            message.data = array.array("B", values.astype("<f4").tobytes())
        else:
            message = PoseStamped()
            message.header.frame_id = self._base_frame
            point, quaternion = message.pose.position, message.pose.orientation
            point.x, point.y, point.z = values[:3].tolist()
            # Commands and setpoints have no orientation, so reuse the last measured one.
            self._orientation = values[3:].tolist() or self._orientation
            quaternion.x, quaternion.y, quaternion.z, quaternion.w = self._orientation
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(time_ns, 10**9)
        return message

    def decode(self, signal: str, message: Any) -> Array:
        """Return the values in `message`. Raises DeviceError if they do not match the robot."""
        message_type = TOPICS[signal].type
        if message_type == IMAGE:
            self._check_image(signal, message)
        elif message_type == POSE and message.header.frame_id != self._base_frame:
            raise DeviceError(
                f"{signal} is in the frame {message.header.frame_id!r}. "
                f"Send it in {self._base_frame!r}, the controller's base frame."
            )
        values = decode_signal(self._robot, signal, message)
        if signal == signals.ARM_POSE:
            self._orientation = values[3:].tolist()
        return values

    def _check_image(self, signal: str, message: Image) -> None:
        shape = self._shapes.get(signal, (message.height, message.width))
        rows, cols, channels = (*shape, 1)[:3]
        actual = (message.height, message.width, message.encoding, len(message.data))
        if actual != (rows, cols, f"32FC{channels}", 4 * rows * cols * channels):
            raise DeviceError(
                f"{signal} is {message.height}×{message.width} {message.encoding}. "
                f"Publish it as {rows}×{cols} 32FC{channels}, without padding."
            )
