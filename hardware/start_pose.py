"""Checks of the arm's tool pose that must pass before a trial moves the tool to the bar."""

import math
from collections.abc import Sequence

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware.bar_config import ArmWithBarConfig
from separation.hardware.gripper_config import GripperConfig
from separation.hardware.signals import Array

MAX_TILT_DEG = MAX_YAW_DEG = 5.0
CLEAR_ABOVE_M = 0.035
"""Height above `arm.bar.centre_m` at which the fingertips clear an object 40 mm high."""


def check_start_pose(pose: Array, arm: ArmWithBarConfig, gripper: GripperConfig) -> None:
    """Raise DeviceError if the tool `pose` (7,) is tilted, or would sweep through the bar.

    A trial keeps the tool's orientation, and first moves it horizontally to the bar's centre.
    """
    tilt_deg = np.degrees(np.arccos(np.clip(2 * (pose[3] ** 2 + pose[4] ** 2) - 1, -1, 1)))
    if tilt_deg > MAX_TILT_DEG:
        raise DeviceError(
            f"The tool's z axis is {tilt_deg:.0f}° from straight down, which a trial does not "
            "correct. Turn the tool on the pendant, or correct its TCP there."
        )
    offset_m = pose[:3] - arm.bar.centre_m
    lateral_offset_m = abs(np.cross(arm.bar.direction, offset_m)[2])
    if lateral_offset_m > gripper.clearance_m / 2 and offset_m[2] < CLEAR_ABOVE_M:
        raise DeviceError(
            f"The tool is {1000 * lateral_offset_m:.0f} mm beside the bar, and would sweep "
            "through it. On the pendant, align it with the bar, or raise it to "
            f"{1000 * CLEAR_ABOVE_M:.0f} mm above the grip."
        )


def compute_tool_yaw_deg(pose: Array, axis: Sequence[float]) -> float:
    """Return the angle from `axis` to the tool's x axis, as `arm.bar.tool_yaw_deg` gives it."""
    x, y, z, w = pose[3:]
    yaw_rad = math.atan2(2 * (x * y + z * w), 1 - 2 * (y**2 + z**2)) - math.atan2(axis[1], axis[0])
    return math.remainder(math.degrees(yaw_rad), 360)


def check_yaw(pose: Array, arm: ArmWithBarConfig) -> None:
    """Raise DeviceError if the yaw of `pose` (7,) differs from `arm.bar.tool_yaw_deg`.

    With a yaw error the fingers would hit the bar, and at 180° the gel's shear would be reversed.
    """
    yaw_deg = compute_tool_yaw_deg(pose, arm.bar.axis)
    if (error_deg := abs(math.remainder(yaw_deg - arm.bar.tool_yaw_deg, 360))) > MAX_YAW_DEG:
        raise DeviceError(
            f"The tool is turned {error_deg:.0f}° from its calibrated yaw, which a trial does not "
            "correct. Turn it on the pendant. If the pads are parallel to the bar and the gel's "
            f"columns increase towards its head, set arm.bar.tool_yaw_deg to {yaw_deg:.0f}."
        )
