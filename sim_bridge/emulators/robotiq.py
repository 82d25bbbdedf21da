"""Emulator of the Robotiq 2F-85's firmware, shared by the Modbus and URCap emulators."""

import time
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from separation.hardware import signals
from separation.hardware.drivers import robotiq_registers as registers
from separation.hardware.drivers.robotiq_registers import Command, Status
from separation.sim_bridge.emulators.base import MAX_WAIT_S, Emulator
from separation.sim_bridge.world import World

COMMUNICATION_TIMEOUT_S = 1.0
"""The gripper reports fault 09 if it has not been polled for this long."""
MIN_STEP_S = MAX_WAIT_S / 4
"""Minimum interval between motor updates, so that a burst of requests reads the world once."""


class RobotiqEmulator(Emulator):
    """Drives the world's gripper. Motor current and emergency release motion are not modelled."""

    device = "gripper"

    def __init__(
        self,
        world: World,
        lock: AbstractContextManager[Any],
        active: bool = True,
        count_m: float | None = None,
    ) -> None:
        """Create a gripper that, if `active`, is activated and holds the world's current target.

        `count_m` is the opening per position count; the default is the 2F-85's nominal value.
        """
        super().__init__(world, lock)
        self.fault = 0
        """A gFLT value to inject. A reset clears it."""
        self.activation_count = 0
        self.write_count = 0
        self.needs_full_release_force = False
        """If set, a stalled grip opens only at maximum rFR (worst case before firmware 1.7.0)."""
        self._scale = registers.PositionScale(count_m or registers.COUNT_M)
        self._motor_m = float(self._get_world_target()[0])
        self._opening_m, self._effort_n = self._read_world()[signals.GRIPPER_JOINTS]
        position = self._scale.to_count(self._motor_m) if active else 0
        self.command = Command(activate=active, go=active, position=position)
        self._activation_waypoints: list[int] = []
        self._object_status = registers.AT_TARGET
        self._stepped_s = self._polled_s = time.monotonic()

    def simulate_power_cycle(self) -> None:
        """Clear the activation. The fingers do not move, because the drive is self-locking."""
        self.command, self._activation_waypoints = Command(), []

    def _read_status(self) -> Status:
        """Return the status registers, and restart the communication timeout."""
        command = self.command
        previous_s, self._polled_s = self._polled_s, time.monotonic()
        timed_out = self._polled_s - previous_s > COMMUNICATION_TIMEOUT_S
        state = registers.ACTIVATING if self._activation_waypoints else registers.ACTIVE
        transient_fault = registers.NOT_ACTIVATED if command.go and not command.activate else 0
        transient_fault = registers.RELEASED if command.release else transient_fault
        return Status(
            state=state if command.activate else registers.RESET,
            go=command.go,
            object_status=self._object_status if command.go else registers.MOVING,
            fault=self.fault
            or transient_fault
            or (registers.COMMUNICATION_TIMEOUT if timed_out else 0),
            requested_position=command.position,
            position=self._scale.to_count(self._opening_m),
        )

    def _apply_command(self, command: Command) -> None:
        """Store `command`. Clearing rACT resets the gripper, and setting it starts activation."""
        self.write_count += 1
        if not command.activate:
            self.fault, self._activation_waypoints = 0, []
        elif not self.command.activate:
            self.activation_count += 1
            self._activation_waypoints = [
                registers.OPEN_COUNT,
                registers.CLOSED_COUNT,
                registers.OPEN_COUNT,
            ]
        if command != self.command:
            self._object_status = registers.MOVING
        self.command = command

    def _step_disconnected(self) -> None:
        super()._step_disconnected()
        self._step()  # A move continues while the link is disconnected.

    def _step(self) -> None:
        """Advance the activation or the commanded move by the elapsed time."""
        dt_s, command = time.monotonic() - self._stepped_s, self.command
        if dt_s < MIN_STEP_S:
            return
        self._stepped_s += dt_s
        self._opening_m, self._effort_n = self._read_world()[signals.GRIPPER_JOINTS]
        moving = self._object_status == registers.MOVING
        if self._activation_waypoints:
            if (
                self._move_motor(self._activation_waypoints[0], registers.MAX_COUNT, 0, dt_s)
                != registers.MOVING
            ):
                self._activation_waypoints = self._activation_waypoints[1:]
        elif command.activate and command.go and not self.fault and moving:
            self._object_status = self._move_motor(
                command.position, command.speed, command.force, dt_s
            )

    def _move_motor(self, position: int, speed: int, force: int, dt_s: float) -> int:
        """Move for `dt_s` under the counts rPR, rSP and rFR, and return gOBJ."""
        goal_m = self._scale.to_opening_m(max(position, registers.OPEN_COUNT))
        if goal_m == self._motor_m:
            return registers.AT_TARGET
        limit_n = registers.from_count(force, registers.FORCE_RANGE_N)
        if goal_m < self._motor_m and self._effort_n >= limit_n:
            return registers.CONTACT_CLOSING
        is_jammed = self.needs_full_release_force and self._effort_n >= registers.FORCE_RANGE_N[0]
        if goal_m > self._motor_m and is_jammed and force < registers.MAX_COUNT:
            return registers.CONTACT_OPENING
        step_m = registers.from_count(speed, registers.SPEED_RANGE_M_S) * min(dt_s, 2 * MAX_WAIT_S)
        self._motor_m = min(max(goal_m, self._motor_m - step_m), self._motor_m + step_m)
        self._set_world_target(np.array([self._motor_m]))
        return registers.MOVING
