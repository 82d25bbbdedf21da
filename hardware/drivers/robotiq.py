"""The transport-independent part of the Robotiq 2F-85 driver."""

import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
from pydantic import Field

from separation.core.config import Config
from separation.core.errors import ConfigError, DeviceError
from separation.hardware import signals
from separation.hardware.drivers import robotiq_registers as registers
from separation.hardware.drivers.actuator import LINK_TIMEOUT_S, ActuatorWorker
from separation.hardware.drivers.registry import open_device
from separation.hardware.drivers.robotiq_registers import Command, Status
from separation.hardware.gripper_config import GripperConfig
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array

POLL_PERIOD_S = 0.015
REQUEST_GAP_S = 0.005
"""Minimum interval between two requests, from the manual."""
ACTIVATION_TIMEOUT_S = 10.0
_ACTIVATION_REMEDY = "Take any load out of its fingers, then run separation activate."


class RobotiqConfig(Config):
    """The keys of `gripper.driver` that the Modbus and URCap drivers share."""

    force_limit_n: float = Field(
        default=registers.FORCE_RANGE_N[0],
        ge=registers.FORCE_RANGE_N[0],
        le=registers.FORCE_RANGE_N[1],
    )
    """Sets the force register rFR, with the data sheet's 20 to 235 N mapped linearly to 0 to 255.

    rFR limits the motor current. The actual stall force also depends on speed, fingertips and
    object.
    """
    closed_count: int = Field(default=registers.CLOSED_COUNT, gt=0, le=registers.MAX_COUNT)
    """The position count (gPO) at which the pads touch each other."""
    timeout_s: float = Field(default=LINK_TIMEOUT_S, ge=0.1, le=1.0)
    """Timeout for the reply to a request."""


class GripperConnection(Protocol):
    """An open transport to the gripper's status and command registers."""

    def read_status(self) -> Status: ...

    def write(self, command: Command) -> None: ...


class Robotiq(ActuatorWorker):
    """Publishes [opening in m, estimated force in N], and follows opening targets (1,) in m.

    It writes only on request, and writes a move only directly after reading a fault-free status.
    `stop` keeps the last target, because the grip force comes from the closure past contact.
    """

    def __init__(self, label: str, config: RobotiqConfig, section: GripperConfig) -> None:
        if section.count_m is None:
            raise ConfigError(
                "A Robotiq sets its opening in integer counts, but the robot file has no "
                f"gripper.count_m. Set it to {registers.COUNT_M}, and use a policy trained for "
                "that, such as regrasp-2f85."
            )
        self._scale = registers.PositionScale(section.count_m, config.closed_count)
        self._section = section
        self._force_count = registers.to_count(config.force_limit_n, registers.FORCE_RANGE_N)
        self._speed_count = registers.to_count(
            section.limits.max_speed_m_s, registers.SPEED_RANGE_M_S
        )
        self._status: Status | None = None
        self._pending_command: Command | None = None
        self._target_m: float | None = None
        self._grip_count: int | None = None
        """The position count of the latest contact, until the fingers have opened past it."""
        super().__init__(label, target_size=1)

    def activate(self) -> bool:
        """Call `restart_activation` unless the gripper is active. Returns whether it did."""
        status = self._wait_for_status(lambda status: True)
        if status.state == registers.ACTIVE and status.gripper_fault < registers.FIRST_MAJOR_FAULT:
            return False
        self.restart_activation()
        return True

    def restart_activation(self) -> None:
        """Reset and activate the gripper even if it is active, as a fingertip change requires.

        Blocks until the fingers have moved through their full stroke, which drops any load.
        """
        self._wait_for_status(lambda status: True)
        self._pending_command = Command()
        self._wait_for_status(
            lambda status: status.state == registers.RESET and self._pending_command is None
        )
        self._pending_command = Command(activate=True)
        self._wait_for_status(lambda status: status.state == registers.ACTIVE)

    @abstractmethod
    def _connect(self) -> AbstractContextManager[GripperConnection]:
        """Return a context manager that opens the transport and raises DeviceError on a failure."""

    def _get_rearm_target(self) -> Array | None:
        return None if self._target_m is None else np.array([self._target_m])

    def _forward_target(self, target: Array) -> None:
        self._target_m = float(target[0])
        position = self._scale.to_count(self._target_m)
        self._pending_command = Command(
            activate=True,
            go=True,
            position=position,
            speed=self._speed_count,
            force=self._force_count,
        )

    def _serve(self) -> None:
        try:
            with self._connect() as connection:
                last_command = None
                while not self._closing.is_set():
                    requested_s = time.monotonic()
                    status = connection.read_status()
                    with self._lock:
                        is_healthy = self._publish_status(status, requested_s)
                        command, self._pending_command = self._pending_command, None
                    last_command = last_command if is_healthy else None
                    # Skip moves during a fault: a move sets rACT, which would activate a reset
                    # gripper.
                    if command and command != last_command and (is_healthy or not command.go):
                        time.sleep(REQUEST_GAP_S)
                        connection.write(self._apply_release_force(command))
                        last_command = command
                    self._closing.wait(POLL_PERIOD_S)
        except Exception:
            with self._lock:
                self._armed, self._status, self._pending_command = False, None, None
            raise

    def _publish_status(self, status: Status, measured_s: float) -> bool:
        """Publish `status` as a reading or a fault, and return whether the gripper may move."""
        is_recovering = self._status is None or _describe_fault(self._status)
        fault = _describe_fault(status)
        opening_m = self._scale.to_opening_m(status.position)
        if fault:
            self._report_fault(f"{self._label} {fault}")
        else:
            if is_recovering:  # Restore the last target that the gripper received (gPR).
                self._target_m = (
                    self._scale.to_opening_m(status.requested_position) if status.go else opening_m
                )
            self._update_grip_count(status)
            effort_n = self._estimate_effort_n(status, opening_m)
            self._publish({signals.GRIPPER_JOINTS: np.array([opening_m, effort_n])}, measured_s)
        self._status = status
        return not fault

    def _update_grip_count(self, status: Status) -> None:
        """Record the position while the pads touch an object, and clear it once they open."""
        contact_count = self._scale.to_count(self._section.limits.contact_opening_m)
        if status.is_stalled_closing or status.position >= contact_count:
            self._grip_count = status.position
        elif self._grip_count is not None and status.position < self._grip_count:
            self._grip_count = None

    def _apply_release_force(self, command: Command) -> Command:
        """Return `command` with maximum rFR if it opens the fingers out of a grip.

        A grip loads the self-locking drive, and firmware before 1.7.0 does not raise the force
        by itself to release it. The speed stays within `gripper.limits.max_speed_m_s`.
        """
        if command.go and self._grip_count is not None and command.position < self._grip_count:
            return replace(command, force=registers.MAX_COUNT)
        return command

    def _estimate_effort_n(self, status: Status, opening_m: float) -> float:
        """Return the pad force estimated from the closure past contact and `stiffness_n_m`.

        A stalled motor gives at least the data sheet's minimum force. The gripper has no force
        sensor, and neither rFR nor the motor current converts to newtons.
        """
        closure_m = max(self._section.limits.contact_opening_m - opening_m, 0.0)
        min_force_n = registers.FORCE_RANGE_N[0] if status.is_stalled_closing else 0.0
        return max(closure_m * self._section.stiffness_n_m, min_force_n)

    def _wait_for_status(self, predicate: Callable[[Status], bool]) -> Status:
        """Return the first status that satisfies `predicate`, within ACTIVATION_TIMEOUT_S."""
        deadline_s = time.monotonic() + ACTIVATION_TIMEOUT_S
        while (status := self._status) is None or not predicate(status):
            timed_out = time.monotonic() > deadline_s
            if status is None or timed_out:
                self.read()
            if timed_out:
                raise DeviceError(
                    f"{self._label} did not activate within {ACTIVATION_TIMEOUT_S:g} s. "
                    "Remove anything that blocks its fingers, and retry."
                )
            time.sleep(POLL_PERIOD_S)
        return status


def activate_gripper(robot: RobotConfig, config_directory: Path, *, force: bool = False) -> bool:
    """Open the robot file's gripper, activate it, and return whether the fingers moved.

    An active gripper is activated again only if `force` is set. No run may be using the gripper.
    """
    method_name = "restart_activation" if force else "activate"
    with closing(open_device(robot, "gripper", config_directory)) as gripper:
        if not hasattr(gripper, method_name):
            raise ConfigError(
                f"gripper.driver has no {method_name}() method. Use the manufacturer's tool."
            )
        return bool(getattr(gripper, method_name)()) or force


def _describe_fault(status: Status) -> str | None:
    """Return the fault message for `status`, without the device label, or None."""
    code, controller_code = status.gripper_fault, status.controller_fault
    if controller_code:
        return f"has controller fault {controller_code:X}. See its controller's manual."
    if code >= registers.FIRST_MAJOR_FAULT:
        return f"has fault {code:02X}, {registers.FAULTS[code]}. {_ACTIVATION_REMEDY}"
    if status.state == registers.ACTIVATING:
        return "is still activating. Wait until its fingers are at rest."
    if status.state != registers.ACTIVE:
        return f"is not activated. {_ACTIVATION_REMEDY}"
    if code not in (
        0,
        registers.COMMUNICATION_TIMEOUT,
    ):  # Ignore the timeout fault, which is set only because the gripper was not polled.
        return (
            f"has fault {code:02X}, {registers.FAULTS.get(code, 'unknown')}. Wait for it to clear."
        )
    return None
