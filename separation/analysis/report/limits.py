"""Infer which safety limit clipped each command, by comparing it with the applied setpoint."""

import numpy as np

from separation.hardware import signals
from separation.hardware.robot_config import RobotConfig
from separation.hardware.safety import ArmLimits, GripperLimits, HandLimits
from separation.hardware.signals import TICK_S, Array
from separation.trials.series import Series

TOLERANCE = 1e-6
"""In rad or m. Larger than the float32 error by which a saturated action exceeds its limit."""
TORQUE_TOLERANCE_RAD = 1e-9


def count_limited_ticks(series: Series, robot: RobotConfig) -> dict[str, int]:
    """Return the number of clipped ticks per limit, keyed like "hand speed".

    The last command is excluded, because the setpoint that follows it is not recorded.
    """
    counts: dict[str, int] = {}
    for device, command_topic, setpoint_topic, classify in (
        ("hand", signals.HAND_COMMAND, signals.HAND_TARGET, _classify_hand_clips),
        ("arm", signals.ARM_COMMAND, signals.ARM_TARGET, _classify_arm_clips),
        ("gripper", signals.GRIPPER_COMMAND, signals.GRIPPER_TARGET, _classify_gripper_clips),
    ):
        if command_topic not in series.commands or setpoint_topic not in series.readings:
            continue
        commanded, setpoints = series.commands[command_topic][:-1], series.readings[setpoint_topic]
        applied, steps = setpoints[1:], np.diff(setpoints, axis=0)
        clipped = np.abs(applied - commanded) > TOLERANCE
        # Ignore an unchanged setpoint: the safety supervisor may have latched, or been late.
        clipped &= steps.any(axis=1, keepdims=True)
        masks = classify(commanded, applied, steps, clipped, getattr(robot, device).limits, series)
        is_consecutive = np.diff(series.index) == 1
        counts |= {
            f"{device} {name}": int((mask.any(axis=1) & is_consecutive).sum())
            for name, mask in masks.items()
        }
    return counts


def _classify_hand_clips(
    commanded: Array,
    applied: Array,
    steps: Array,
    clipped: Array,
    limits: HandLimits,
    series: Series,
) -> dict[str, Array]:
    """Return a mask (ticks, joints) for each hand limit.

    All speed-clipped joints move by the same step, which is the largest of the tick. Torque clips
    are exact only in lock-step, where the limiter and the tick use the same joint reading.
    """
    at_range = _is_clipped_to_range(commanded, applied, limits.lower_rad, limits.upper_rad)
    deflection_rad = np.abs(applied - series.readings[signals.HAND_JOINTS][:-1])
    at_torque = (
        np.abs(deflection_rad - limits.max_torque_nm / limits.stiffness_nm_rad)
        < TORQUE_TOLERANCE_RAD
    )
    towards_command = steps * (commanded - applied) > 0
    max_step_rad = np.where(towards_command, np.abs(steps), 0).max(axis=1, keepdims=True, initial=0)
    at_speed = towards_command & (np.abs(steps) > max_step_rad - TOLERANCE) & ~at_torque
    at_speed &= max_step_rad > limits.max_step_rad / 2
    clipped = (clipped | (at_torque & (np.abs(commanded - applied) > TOLERANCE))) & ~at_range
    return {"speed": clipped & at_speed, "torque": clipped & ~at_speed, "joint range": at_range}


def _classify_arm_clips(
    commanded: Array,
    applied: Array,
    steps: Array,
    clipped: Array,
    limits: ArmLimits,
    series: Series,
) -> dict[str, Array]:
    outside = (commanded < np.subtract(limits.lower_m, TOLERANCE)) | (
        commanded > np.add(limits.upper_m, TOLERANCE)
    )
    clipped = clipped & ~outside.any(axis=1, keepdims=True)
    step_m = np.linalg.norm(steps, axis=1, keepdims=True)
    at_speed = step_m > 0.95 * limits.max_speed_m_s * TICK_S
    return {"speed": clipped & at_speed, "acceleration": clipped & ~at_speed, "workspace": outside}


def _classify_gripper_clips(
    commanded: Array,
    applied: Array,
    steps: Array,
    clipped: Array,
    limits: GripperLimits,
    series: Series,
) -> dict[str, Array]:
    at_range = _is_clipped_to_range(
        commanded, applied, (limits.min_opening_m,), (limits.max_opening_m,)
    )
    return {"speed": clipped & ~at_range, "closure": at_range}


def _is_clipped_to_range(
    commanded: Array, applied: Array, lower: tuple[float, ...], upper: tuple[float, ...]
) -> Array:
    """Return a mask of the commands outside `lower` to `upper` whose setpoint is at the bound."""
    bounded = np.clip(commanded, lower, upper)
    return (np.abs(commanded - bounded) > TOLERANCE) & (np.abs(applied - bounded) < TOLERANCE)
