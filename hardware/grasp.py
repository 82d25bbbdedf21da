"""The open-loop grasp trajectory of a hand, shared by the simulator and the controller."""

import numpy as np

from separation.core.config import Config, Positive
from separation.hardware.signals import Array

OPEN, CLOSE, SQUEEZE, WITHDRAW, SEPARATE = "open", "close", "squeeze", "withdraw", "separate"
CLOSE_S, SQUEEZE_S = 0.4, 0.4
WITHDRAW_S = 0.4
"""Time for the hand to leave the box, and for parts that it does not hold to fall."""
GRASP_S = CLOSE_S + SQUEEZE_S + WITHDRAW_S
SEPARATE_S = 5.0
GAP_TOLERANCE_M = 0.0001
"""Largest difference in part thickness for which the same grasp poses are valid."""


class GraspPoses(Config):
    """The hand's joint targets for the phases of a grasp, in the robot file's joint order."""

    open_rad: tuple[float, ...]
    pinch_rad: tuple[float, ...]
    """Pose in which the pads are parallel and `gap_m` apart."""
    squeeze_rad: tuple[float, ...]
    """Setpoint beyond `pinch_rad`, at which impedance control produces the grasp force."""
    gap_m: Positive = 0.006
    """The thickness of the part that these poses are for."""


def compute_peak_speed_rad_s(poses: GraspPoses) -> float:
    travel_rad = np.abs(np.diff([poses.open_rad, poses.pinch_rad, poses.squeeze_rad], axis=0))
    return float((travel_rad.max(axis=1) / (CLOSE_S, SQUEEZE_S)).max())


def sample_grasp_profile(poses: GraspPoses, time_s: float) -> tuple[str, Array]:
    """Return the phase and the joint targets, `time_s` after the open hand began to close."""
    close_fraction = np.clip(time_s / CLOSE_S, 0, 1)
    squeeze_fraction = np.clip((time_s - CLOSE_S) / SQUEEZE_S, 0, 1)
    open_rad, pinch_rad = np.array(poses.open_rad), np.array(poses.pinch_rad)
    target_rad = open_rad + close_fraction * (pinch_rad - open_rad)
    target_rad += squeeze_fraction * (np.array(poses.squeeze_rad) - pinch_rad)
    return (
        CLOSE if close_fraction < 1 else SQUEEZE if squeeze_fraction < 1 else WITHDRAW
    ), target_rad
