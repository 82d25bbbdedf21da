"""Model of ur_rtde's control script on the controller, limited to the servo commands."""

import math
from typing import Any

from separation.hardware.drivers import ur_status

COMMAND = "input_int_register_0"
"""The register in which the client writes the command code."""
NONE, SERVO_STOP, SERVO_L, STOP_L, STOP_J, SET_WATCHDOG = 0, 16, 24, 33, 34, 35
READY, DONE = 1, 2


class ControlScript:
    """Polls the input registers once per period. stopScript (255) or an unknown command ends it."""

    def __init__(self) -> None:
        self.runtime_state = ur_status.STOPPED
        self.start_count = 0
        self.handshake = 0
        """Output int register 0: READY for a command, or DONE with one."""
        self.setpoint: list[float] | None = None
        """The pose of the active servoL command, or None."""
        self.watchdog_trips = 0
        self._registers: dict[str, Any] = {}
        self._watchdog_timeout_s, self._since_write_s = math.inf, 0.0

    @property
    def running(self) -> bool:
        """Whether the script is loaded, either playing or paused."""
        return self.runtime_state != ur_status.STOPPED

    def start(self) -> None:
        self.runtime_state, self.handshake, self.setpoint = ur_status.PLAYING, READY, None
        self.start_count += 1
        self._watchdog_timeout_s = math.inf

    def pause_program(self) -> None:
        """Pause a playing script. It then ignores commands, and its watchdog does not run."""
        if self.running:
            self.runtime_state, self.setpoint = ur_status.PAUSED, None

    def stop(self) -> None:
        self.runtime_state, self.setpoint = ur_status.STOPPED, None

    def write(self, registers: dict[str, Any]) -> None:
        """Update the input registers. Writing COMMAND feeds the watchdog."""
        self._registers |= registers
        if COMMAND in registers:
            self._since_write_s = 0.0

    def step(self, dt_s: float) -> None:
        """Advance the watchdog by `dt_s`, and execute the current command."""
        if self.runtime_state != ur_status.PLAYING:
            return
        self._since_write_s += dt_s
        command = self._registers.get(COMMAND, NONE)
        if self._since_write_s > self._watchdog_timeout_s:
            self.watchdog_trips += 1
            self.stop()
        elif command == NONE:
            self.handshake = READY
        elif command == SERVO_L:
            self.handshake, self.setpoint = READY, self._get_double_registers(6)
        elif self.handshake == READY:
            self.handshake = DONE
            if command == SET_WATCHDOG:
                self._watchdog_timeout_s = 1 / self._get_double_registers(1)[0]
            elif command in (SERVO_STOP, STOP_L, STOP_J):
                self.setpoint = None
            else:
                self.stop()

    def _get_double_registers(self, count: int) -> list[float]:
        return [self._registers[f"input_double_register_{index}"] for index in range(count)]
