"""The name of every array that passes between devices, controllers and policies.

A signal's name is also its ROS topic and its input name in a policy file.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Signals = dict[str, Array]

RATE_HZ = 20
TICK_S = 1 / RATE_HZ

HAND_JOINTS = "hand/joint_states"
"""(joints,) angles in rad, in the robot file's order. HAND_COMMAND and HAND_TARGET match."""
HAND_COMMAND = "hand/command"
HAND_TARGET = "hand/target"

SKIN_TAXELS = "skin/taxels"
"""(rows, cols) forces in N."""

ARM_JOINTS = "arm/joint_states"
"""(6,) joint angles of the arm in rad."""
ARM_POSE = "arm/tcp_pose"
"""(7,) tool position in m and quaternion (x, y, z, w), in the controller's base frame."""
ARM_COMMAND = "arm/command"
"""(3,) tool position in m, as is ARM_TARGET. The tool keeps its orientation."""
ARM_TARGET = "arm/target"

GRIPPER_JOINTS = "gripper/joint_states"
"""(2,) opening in m and grip effort in N."""
GRIPPER_COMMAND = "gripper/command"
"""(1,) opening in m, as is GRIPPER_TARGET. Closing past contact sets the force."""
GRIPPER_TARGET = "gripper/target"

GEL_SHEAR = "gel/shear"
"""(8, 6, 2) marker displacement in m."""

TRUTH_PREFIX = "sim/"
"""Prefix of ground-truth signals, which only a simulator provides."""
CONTACT_MAP = TRUTH_PREFIX + "contact_map"
"""(9, 9) encoding of where pellets touch the forefinger."""


def is_finite(values: Array) -> bool:
    return bool(np.isfinite(values).all())
