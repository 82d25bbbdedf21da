"""Kinematics of a UR5 whose tool points straight down, from Universal Robots' DH parameters."""

import math

import numpy as np

from separation.core.errors import ConfigError
from separation.hardware.signals import Array

DH_D_M = (0.089159, 0.0, 0.0, 0.10915, 0.09465, 0.0823)
DH_A_M = (0.0, -0.425, -0.39225, 0.0, 0.0, 0.0)
TOOL_M = 0.16
"""Distance from the flange to the centre of the pads."""


def compute_tool_quaternion(yaw_rad: float) -> Array:
    """Return (x, y, z, w) for a tool that points down, with its x axis at `yaw_rad`."""
    return np.array([math.cos(yaw_rad / 2), math.sin(yaw_rad / 2), 0.0, 0.0])


def compute_joint_angles_rad(tool_m: Array, yaw_rad: float) -> Array:
    """Return the elbow-up inverse kinematics solution (6,) for the tool position `tool_m`."""
    x_m, y_m, z_m = tool_m
    upper_m, fore_m = -DH_A_M[1], -DH_A_M[2]
    try:
        pan = math.atan2(-y_m, -x_m) - math.asin(DH_D_M[3] / math.hypot(x_m, y_m))
        # Position of the first wrist joint in the arm's vertical plane.
        radial_m = math.sqrt(x_m**2 + y_m**2 - DH_D_M[3] ** 2) - DH_D_M[4]
        vertical_m = z_m + TOOL_M + DH_D_M[5] - DH_D_M[0]
        elbow = math.acos(
            (radial_m**2 + vertical_m**2 - upper_m**2 - fore_m**2) / (2 * upper_m * fore_m)
        )
    except (ValueError, ZeroDivisionError):
        raise ConfigError(
            f"A UR5 cannot reach {np.round(tool_m, 3).tolist()} with its tool pointing down. "
            "Move arm.limits and arm.bar in the robot file."
        ) from None
    bend = math.atan2(fore_m * math.sin(elbow), upper_m + fore_m * math.cos(elbow))
    lift = -math.atan2(vertical_m, radial_m) - bend
    right_angle = math.pi / 2
    return np.array(
        [pan, lift, elbow, -right_angle - lift - elbow, -right_angle, pan + right_angle - yaw_rad]
    )
