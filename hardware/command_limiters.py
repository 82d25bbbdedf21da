"""Stateful wrappers of the limit functions in `safety`, one class for each actuator type."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware import safety, signals
from separation.hardware.devices import Actuator, Reading
from separation.hardware.hand_tracking import HandTrackingMonitor
from separation.hardware.plausibility import JOINT_TOLERANCE_RAD
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array, Signals


class CommandLimiter:
    """Limits one actuator's commands, and stores the last target sent to it in `applied`."""

    command: str
    """Name of the signal that carries this actuator's commands."""
    target: str
    """Name of the signal on which the limited command is published."""

    def __init__(self, robot: RobotConfig) -> None:
        self._robot = robot
        self.applied: Array | None = None

    def reset_target(self, target: Array) -> None:
        """Set the target from which the next command is rate-limited. Called while disarmed."""
        self.applied = np.array(target, float)

    def check_start(self) -> None:
        """Raise DeviceError if the actuator is so far outside its limits that arming is unsafe."""

    def check_tracking(self, device: Actuator, reading: Reading) -> None:
        """Raise DeviceError if the armed actuator does not follow its targets."""

    def apply(self, command: Array, measured: Signals, elapsed_s: float) -> Array:
        """Return and store the limited `command`.

        `elapsed_s` is the time since the previous one.
        """
        assert self.applied is not None
        self.applied = self._limit_command(command, self.applied, measured, elapsed_s)
        return self.applied

    def _limit_command(
        self, command: Array, applied: Array, measured: Signals, elapsed_s: float
    ) -> Array:
        raise NotImplementedError


class GripCommandLimiter(CommandLimiter):
    """Base limiter for a hand or gripper, which keeps its last target while disarmed.

    A driver may infer that target from readings, which can be wrong. After the first command, the
    inferred target and the next applied one must both be within MAX_STEP_TICKS ticks of travel from
    the last target sent.
    """

    def __init__(
        self, robot: RobotConfig, names: Sequence[str], unit: str, max_speed: float
    ) -> None:
        """`names` has one entry per coordinate; `max_speed` is in `unit` per second."""
        super().__init__(robot)
        self._names, self._unit = names, unit
        self._max_step = safety.MAX_STEP_TICKS * max_speed * signals.TICK_S
        self._last_sent: Array | None = None

    def reset_target(self, target: Array) -> None:
        if self._last_sent is not None:
            difference = np.abs(target - self._last_sent)
            if difference[index := int(difference.argmax())] > self._max_step:
                self.applied = self._last_sent
                raise DeviceError(
                    f"The {self.target.partition('/')[0]} reports another target for "
                    f"{self._names[index]} than the last one sent ({self._last_sent[index]:.3f} "
                    f"{self._unit}), so arming could make it jump. Check its readings and its "
                    "controller; if it was moved by other means, restart the run."
                )
        super().reset_target(target)

    def apply(self, command: Array, measured: Signals, elapsed_s: float) -> Array:
        target = super().apply(command, measured, elapsed_s)
        if (last_sent := self._last_sent) is not None:
            target = np.clip(target, last_sent - self._max_step, last_sent + self._max_step)
        self.applied = self._last_sent = target
        return target


class HandCommandLimiter(GripCommandLimiter):
    command, target = signals.HAND_COMMAND, signals.HAND_TARGET

    def __init__(self, robot: RobotConfig) -> None:
        assert robot.hand is not None
        self._limits = robot.hand.limits
        super().__init__(robot, robot.hand.joint_names, "rad", self._limits.max_speed_rad_s)
        self._recent_targets: deque[Array] = deque(maxlen=safety.MAX_STEP_TICKS + 1)
        self._reset_tracking()

    def apply(self, command: Array, measured: Signals, elapsed_s: float) -> Array:
        self._recent_targets.append(target := super().apply(command, measured, elapsed_s))
        return target

    def reset_target(self, target: Array) -> None:
        super().reset_target(target)
        if self._recent_targets:
            # Resume from a target that was sent, since an error in the inferred one can equal the
            # whole grip. Take the nearest, since a link failure can lose the last commands.
            self.applied = min(
                self._recent_targets, key=lambda sent: float(np.linalg.norm(sent - target))
            )
        self._reset_tracking()

    def check_tracking(self, device: Actuator, reading: Reading) -> None:
        drift_rad = np.abs(self._drift_rad)
        if drift_rad[index := int(drift_rad.argmax())] > JOINT_TOLERANCE_RAD:
            raise DeviceError(
                f"The hand gave an impossible reading: {self._names[index]} moved its target by "
                f"{drift_rad[index]:.2f} rad through the torque limit, without a command. Check "
                "that nothing pushes the finger, and check its encoder and driver."
            )
        if self._last_sent is not None and (applied := self.applied) is not None:
            self._monitor.check_controller_target(device.target(), applied, reading.measured_s)
            position_rad = reading.signals[signals.HAND_JOINTS]
            self._monitor.check_motion(position_rad, applied, reading.measured_s)

    def _reset_tracking(self) -> None:
        self._monitor = HandTrackingMonitor(self._names, self._limits)
        self._drift_rad: Array = np.zeros(len(self._names))
        """Per joint, the uncommanded motion of the target, summed over consecutive commands."""

    def check_start(self) -> None:
        hand = self._robot.hand
        assert hand is not None
        assert self.applied is not None
        clipped_rad = np.clip(self.applied, hand.limits.lower_rad, hand.limits.upper_rad)
        for name, excess_rad in zip(
            hand.joint_names, np.abs(clipped_rad - self.applied), strict=True
        ):
            if excess_rad > hand.limits.max_speed_rad_s * signals.TICK_S:
                raise DeviceError(
                    f"{name} is {excess_rad:.2f} rad outside its range, and would jump back. "
                    "Move it inside with the hand's own controls, or correct hand.limits."
                )

    def _limit_command(
        self, command: Array, applied: Array, measured: Signals, elapsed_s: float
    ) -> Array:
        joints_rad = measured[signals.HAND_JOINTS]
        target = safety.limit_hand_command(command, applied, joints_rad, elapsed_s, self._limits)
        # Accumulate uncommanded target motion, whose single steps are small, to detect a runaway:
        # with an encoder offset above max_deflection_rad, the torque clip moves the target, and the
        # joint follows.
        drift = target - np.clip(target, np.minimum(applied, command), np.maximum(applied, command))
        self._drift_rad = drift + np.where(drift * self._drift_rad > 0, self._drift_rad, 0.0)
        return target


class ArmCommandLimiter(CommandLimiter):
    command, target = signals.ARM_COMMAND, signals.ARM_TARGET

    def reset_target(self, target: Array) -> None:
        super().reset_target(target)
        self._velocity_m_s: Array = np.zeros(3)

    def check_start(self) -> None:
        assert self._robot.arm is not None
        assert self.applied is not None
        limits = self._robot.arm.limits
        excess_m = np.abs(np.clip(self.applied, limits.lower_m, limits.upper_m) - self.applied)
        if excess_m.max() > limits.max_speed_m_s * signals.TICK_S:
            raise DeviceError(
                f"The tool is at {np.round(self.applied, 3).tolist()} m, outside the workspace. "
                "Move it inside with the teach pendant, or correct arm.limits."
            )

    def _limit_command(
        self, command: Array, applied: Array, measured: Signals, elapsed_s: float
    ) -> Array:
        assert self._robot.arm is not None
        if elapsed_s > self._robot.timeouts.command_s:  # Without commands, the arm has stopped.
            self._velocity_m_s = np.zeros(3)
        target_m, self._velocity_m_s = safety.limit_arm_command(
            command, applied, self._velocity_m_s, elapsed_s, self._robot.arm.limits
        )
        return target_m


class GripperCommandLimiter(GripCommandLimiter):
    command, target = signals.GRIPPER_COMMAND, signals.GRIPPER_TARGET

    def __init__(self, robot: RobotConfig) -> None:
        assert robot.gripper is not None
        super().__init__(robot, ("the opening",), "m", robot.gripper.limits.max_speed_m_s)

    def _limit_command(
        self, command: Array, applied: Array, measured: Signals, elapsed_s: float
    ) -> Array:
        assert self._robot.gripper is not None
        return safety.limit_gripper_command(command, applied, elapsed_s, self._robot.gripper.limits)


COMMAND_LIMITERS: dict[str, type[CommandLimiter]] = {
    "hand": HandCommandLimiter,
    "arm": ArmCommandLimiter,
    "gripper": GripperCommandLimiter,
}
"""Limiter class by robot file section. Its keys are the devices that are actuators."""
