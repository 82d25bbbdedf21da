"""The fault latch of a robot: any fault stops all actuators, keeps the grip and needs a re-arm."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from separation.core.errors import DeviceError, DeviceNotReadyError
from separation.hardware.command_limiters import COMMAND_LIMITERS
from separation.hardware.devices import Reading
from separation.hardware.plausibility import JumpDetector
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import TICK_S, Array, Signals, is_finite

_READING_TIMEOUT_MESSAGE = "The {} has gone silent. Check its power and cable."


class SafetySupervisor:
    """Validates readings and limits commands. Sends nothing until `rearm_actuators` is called."""

    def __init__(
        self, robot: RobotConfig, devices: Mapping[str, Any], clock: Callable[[], float]
    ) -> None:
        """`devices` maps robot file sections to drivers. `clock` returns monotonic time in s."""
        self.armed = False
        self.fault: str | None = None
        """The reason for the latched stop, or None if no stop is latched."""
        self.problems: dict[str, str] = {}
        """The current error message of each faulty device, by device name."""
        self.limiters = {
            name: COMMAND_LIMITERS[name](robot) for name in devices if name in COMMAND_LIMITERS
        }
        self._jump_detectors = {name: JumpDetector(robot, name) for name in self.limiters}
        self._devices, self._clock, self._timeouts = devices, clock, robot.timeouts
        self._shapes = robot.get_signal_shapes()
        self._readings: dict[str, Reading] = {}
        self._polled_s = dict.fromkeys(devices, -math.inf)
        self._commanded_s = dict.fromkeys(self.limiters, -math.inf)
        self._trial_since_s: float | None = None
        self._last_poll_s = clock()

    def poll(self) -> list[Reading]:
        """Check all devices and command timeouts, and return the readings since the last poll."""
        self._check_devices()
        if self._trial_since_s is not None:
            for name, limiter in self.limiters.items():
                command_gap_s = self._clock() - max(self._commanded_s[name], self._trial_since_s)
                if command_gap_s > self._timeouts.command_s:
                    missing = f"No {limiter.command} arrived for {1000 * command_gap_s:.0f} ms."
                    self.latch_fault(self._describe_stale_actuator() or missing)
        self._last_poll_s = self._clock()
        new_readings = {n: r for n, r in self._readings.items() if r.measured_s > self._polled_s[n]}
        self._polled_s |= {name: reading.measured_s for name, reading in new_readings.items()}
        return list(new_readings.values())

    def reset_poll_state(self) -> None:
        """Make the next poll return every device's reading, new or not."""
        self._polled_s = dict.fromkeys(self._devices, -math.inf)

    def get_targets(self) -> Signals:
        """Return each actuator's applied target, by signal name."""
        return {
            limiter.target: limiter.applied
            for limiter in self.limiters.values()
            if limiter.applied is not None
        }

    def apply_command(self, device: str, values: Array, age_s: float) -> None:
        """Limit a command and send it to `device`, if armed.

        `age_s` is the time since its stamp.
        """
        limiter = self.limiters[device]
        if not self.armed:
            return
        if np.shape(values) != self._shapes[limiter.command] or not is_finite(values):
            self.latch_fault(f"A {limiter.command} was not finite, or had the wrong size.")
        elif not abs(age_s) <= self._timeouts.command_s:
            if self._trial_since_s is not None:
                side = "late" if age_s > 0 else "ahead of the clock"
                self.latch_fault(f"A {limiter.command} was {1000 * abs(age_s):.0f} ms {side}.")
        else:
            now_s = self._clock()
            elapsed_s, self._commanded_s[device] = now_s - self._commanded_s[device], now_s
            target = limiter.apply(values, self._readings[device].signals, elapsed_s)
            try:
                self._devices[device].send(target)
            except DeviceError as error:
                self.latch_fault(str(error))

    def expect_commands(self, expected: bool) -> None:
        """Enable the command timeout while a trial runs, or disable it between trials."""
        if not expected:
            self._trial_since_s = None
        elif self._trial_since_s is None:
            self._trial_since_s = self._clock()

    def stop(self, reason: str) -> None:
        """Stop all actuators and disarm. Keeps the first `reason`, the likely root cause."""
        self.fault = self.fault or reason
        if self.armed:
            self.armed = False
            for name in self.limiters:
                self._devices[name].stop()

    def rearm_actuators(self) -> None:
        """Clear the fault and accept commands again. Raises DeviceError if that is unsafe."""
        if self.armed:
            return
        self._check_devices()
        if self.problems:
            raise DeviceError(" ".join(self.problems.values()))
        for limiter in self.limiters.values():
            limiter.check_start()
        for name, device in self._devices.items():
            if hasattr(device, "engage") and not device.engage():
                raise DeviceNotReadyError(f"The {name} has not handed over control yet. Arm again.")
        self.armed, self.fault, self._trial_since_s = True, None, None
        self._last_poll_s = self._clock()

    def latch_fault(self, reason: str) -> None:
        """Stop and record `reason` if armed. Errors while disarmed are not latched."""
        if not self.armed:
            return
        if (stalled_s := self._clock() - self._last_poll_s) > self._timeouts.reading_s:
            # Report a stall of this process first: it is the likely cause of the timeout.
            reason = f"This computer stalled for {1000 * stalled_s:.0f} ms, and then: {reason}"
        self.stop(reason)

    def _describe_stale_actuator(self) -> str | None:
        """Return a message for an actuator whose readings are overdue, or None.

        Those readings trigger the controller, so their loss can appear first as a command timeout.
        """
        for name in self.limiters:
            if self._clock() - self._readings[name].measured_s > 1.5 * TICK_S:
                return _READING_TIMEOUT_MESSAGE.format(name)
        return None

    def _check_devices(self) -> None:
        self.problems = {}
        for name, device in self._devices.items():
            try:
                self._read_device(name)
                if name in self.limiters and not self.armed:
                    target = device.target()
                    self._validate_signals(name, {self.limiters[name].target: target})
                    self.limiters[name].reset_target(target)
                elif name in self.limiters:
                    self.limiters[name].check_tracking(device, self._readings[name])
            except DeviceError as error:
                self.problems[name] = str(error)
                self.latch_fault(str(error))

    def _read_device(self, name: str) -> None:
        reading = self._devices[name].read()
        if reading is None:
            raise DeviceError(f"The {name} has sent no reading yet. Check its power and cable.")
        age_s = self._clock() - reading.measured_s
        if not abs(age_s) <= self._timeouts.reading_s:
            raise DeviceError(_READING_TIMEOUT_MESSAGE.format(name))
        self._validate_signals(name, reading.signals)
        if name in self._jump_detectors:
            self._jump_detectors[name].check_reading(reading, self.armed)
        self._readings[name] = reading

    def _validate_signals(self, name: str, signals: Signals) -> None:
        for signal, values in signals.items():
            expected = self._shapes.get(signal)
            if expected is not None and np.shape(values) != expected:
                raise DeviceError(
                    f"The {name} gives {signal} as {np.shape(values)}, not {expected}. "
                    "Correct the robot file or the driver."
                )
            if not is_finite(values):
                raise DeviceError(
                    f"The {name} gave a {signal} that is not finite. Check its driver."
                )
