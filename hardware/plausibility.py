"""Detection of position readings that no real motion of an actuator can produce."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.devices import Reading
from separation.hardware.robot_config import RobotConfig
from separation.hardware.safety import MAX_STEP_TICKS
from separation.hardware.signals import Array

JOINT_TOLERANCE_RAD = 0.25
"""Accepted jump of a joint reading: about 9 sigma of the difference at 0.02 rad of noise."""
MIN_TOLERANCE_M = 0.005
RECOVERY_S = 1.0
"""Time without a jump after which readings are valid again, so intermittent jumps block arming."""


@dataclass(frozen=True, kw_only=True)
class JumpLimits:
    """Limits on the change between two consecutive position readings of one actuator.

    The limit is the larger of `tolerance` and the speed times the interval between the readings.
    """

    signal: str
    coordinate_names: Sequence[str]
    """Names of the leading elements of `signal`, which are the ones checked."""
    unit: str
    tolerance: float
    armed_speed: float
    """Largest plausible speed while armed, in `unit` per second: twice the top expected speed."""
    disarmed_speed: float
    """Largest plausible speed while disarmed, in `unit` per second. Allows for manual motion."""


def get_jump_limits(robot: RobotConfig, device: str) -> JumpLimits:
    """Return the limits for the actuator section `device`: "hand", "arm" or "gripper"."""
    section = getattr(robot, device)
    if device == "hand":
        return JumpLimits(
            signal=signals.HAND_JOINTS,
            coordinate_names=section.joint_names,
            unit="rad",
            tolerance=JOINT_TOLERANCE_RAD,
            armed_speed=2 * section.limits.max_speed_rad_s,
            disarmed_speed=2 * math.pi,
        )
    speed_m_s = section.limits.max_speed_m_s
    tolerance_m = max(MAX_STEP_TICKS * speed_m_s * signals.TICK_S, MIN_TOLERANCE_M)
    if device == "arm":
        return JumpLimits(
            signal=signals.ARM_POSE,
            coordinate_names=("tool x", "tool y", "tool z"),
            unit="m",
            tolerance=tolerance_m,
            armed_speed=2 * speed_m_s,
            disarmed_speed=max(2 * speed_m_s, 1.0),
        )
    # Allow for the gripper's internal speed, which is up to 0.15 m/s for a 2F-85.
    gripper_speed_m_s = 2 * max(speed_m_s, 0.15)
    return JumpLimits(
        signal=signals.GRIPPER_JOINTS,
        coordinate_names=("opening",),
        unit="m",
        tolerance=tolerance_m,
        armed_speed=gripper_speed_m_s,
        disarmed_speed=gripper_speed_m_s,
    )


class JumpDetector:
    """Compares each reading with the last plausible one, so a lasting offset stays an error."""

    def __init__(self, robot: RobotConfig, device: str) -> None:
        self._device, self._limits = device, get_jump_limits(robot, device)
        self._plausible_position: Array | None = None
        self._previous_s = self._jump_s = -math.inf
        self._has_offset = False
        self._error_message = ""

    def check_reading(self, reading: Reading, armed: bool) -> None:
        """Raise DeviceError from a jump until readings have been plausible for RECOVERY_S."""
        limits = self._limits
        position = np.array(reading.signals[limits.signal][: len(limits.coordinate_names)], float)
        interval_s, self._previous_s = reading.measured_s - self._previous_s, reading.measured_s
        reference = position if self._plausible_position is None else self._plausible_position
        max_change = limits.tolerance
        if not self._has_offset:
            speed = limits.armed_speed if armed else limits.disarmed_speed
            max_change = max(max_change, speed * interval_s)
        change = np.abs(position - reference)
        index = int(change.argmax())
        is_jump = bool(change[index] > max_change)
        if is_jump and not self._has_offset:
            self._error_message = (
                f"The {self._device} gave an impossible reading: {limits.coordinate_names[index]} "
                f"jumped from {reference[index]:.3f} to {position[index]:.3f} {limits.unit} in "
                f"{1000 * interval_s:.0f} ms. Check its encoders and driver; if the new value is "
                "correct, restart the run."
            )
        self._has_offset = is_jump
        if is_jump:
            self._jump_s = reading.measured_s
        else:
            self._plausible_position = position
        if reading.measured_s - self._jump_s < RECOVERY_S:
            raise DeviceError(self._error_message)
