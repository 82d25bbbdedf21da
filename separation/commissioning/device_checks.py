"""Checks that apply to every device: reading rate, reading age and the conditions for arming."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from separation.commissioning.findings import Finding
from separation.commissioning.sampling import collect_frames, wait_for_device
from separation.core.errors import DeviceError
from separation.hardware.command_limiters import COMMAND_LIMITERS
from separation.hardware.devices import Reading
from separation.hardware.plausibility import JumpDetector
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import RATE_HZ, Signals
from separation.hardware.supervisor import SafetySupervisor

MONITOR_DURATION_S = 1.0
MIN_READINGS = 6
AGE_WARNING_FRACTION = 0.8
"""Fraction of `timeouts.reading_s` at which to warn, since a long trial sees greater ages."""
MIN_RATES_HZ = {"gel": 15}
"""Minimum reading rates of the devices that may be slower than RATE_HZ.

Shear changes slowly, and a GelSight Mini often gives only 18 Hz on Linux.
"""
_RATE_REMEDIES = {
    "gel": "Give the camera a USB port or network link of its own, and close other programs.",
    "skin": "Flash the board for fewer cells or a higher baud rate, and close other programs.",
    "gripper": "Set the adapter's latency_timer to 1 ms, and close other programs.",
}
_DEFAULT_RATE_REMEDY = "Raise its rate, use a wired network, and close other programs."


def monitor_device(name: str, device: Any) -> tuple[list[Reading], float]:
    """Return the readings of MONITOR_DURATION_S, and the latest reading's maximum age in s."""
    wait_for_device(device.read, name)
    max_age_s = 0.0

    def read_and_record_age() -> Reading | None:
        nonlocal max_age_s
        polled_s = time.monotonic()  # Before the read, so a stall of this thread adds no age.
        reading: Reading | None = device.read()
        if reading is not None:
            max_age_s = max(max_age_s, polled_s - reading.measured_s)
        return reading

    return collect_frames(read_and_record_age, name, MONITOR_DURATION_S, MIN_READINGS), max_age_s


def stack_signals(readings: list[Reading]) -> Signals:
    """Return each signal's values stacked along a new first axis."""
    return {name: np.array([r.signals[name] for r in readings]) for name in readings[0].signals}


def check_rate(robot: RobotConfig, name: str, readings: list[Reading]) -> Finding:
    intervals_s = np.diff([reading.measured_s for reading in readings])
    rate_hz, remedy = 1 / np.median(intervals_s), _RATE_REMEDIES.get(name, _DEFAULT_RATE_REMEDY)
    if round(rate_hz) < (min_rate_hz := MIN_RATES_HZ.get(name, RATE_HZ)):
        message = f"The {name} is too slow: {rate_hz:.0f} Hz, and a policy needs {min_rate_hz} Hz."
        return Finding("problem", name, f"{message} {remedy}")
    pause = f"{1000 * intervals_s.max():.0f} ms"
    if intervals_s.max() > robot.timeouts.reading_s:
        message = f"The {name} paused for {pause}, which is over timeouts.reading_s."
        return Finding("problem", name, f"{message} {remedy}")
    return Finding(
        "ok", name, f"It sends readings at {rate_hz:.0f} Hz, with pauses of up to {pause}."
    )


def check_reading_age(robot: RobotConfig, name: str, max_age_s: float) -> Finding:
    """Compare `max_age_s` with `timeouts.reading_s`, above which a trial latches a fault.

    Age is latency plus the reading interval, so a device with a sufficient rate can still fail.
    """
    timeout_s = robot.timeouts.reading_s
    message = f"Its latest reading was up to {1000 * max_age_s:.0f} ms old"
    if max_age_s <= AGE_WARNING_FRACTION * timeout_s:
        return Finding("ok", name, f"{message}.")
    is_over = max_age_s > timeout_s
    return Finding(
        "problem" if is_over else "warning",
        name,
        f"{message}, which is {'over' if is_over else 'close to'} timeouts.reading_s = "
        f"{timeout_s:g}. {_RATE_REMEDIES.get(name, _DEFAULT_RATE_REMEDY)}",
    )


def check_driver(
    robot: RobotConfig, name: str, device: Any, readings: list[Reading]
) -> list[Finding]:
    """Return the driver's own findings. Raises DeviceError if an actuator's readings jump."""
    if name in COMMAND_LIMITERS:
        detector = JumpDetector(robot, name)
        for reading in readings:
            detector.check_reading(reading, armed=False)
    results = device.check_setup() if hasattr(device, "check_setup") else ()
    return [Finding(status, name, message) for status, message in results]


def check_arming(robot: RobotConfig, name: str, device: Any) -> Iterator[Finding]:
    """Yield a problem for each unmet arming condition, without arming.

    Raises DeviceError if the readings are invalid, so that further checks are skipped.
    """
    # Wait for a new reading, so that a slow device is not also reported as timed out.
    collect_frames(device.read, name, 0.0)
    supervisor = SafetySupervisor(robot, {name: device}, time.monotonic)
    supervisor.poll()
    if supervisor.problems:
        raise DeviceError(supervisor.problems[name])
    for limiter in supervisor.limiters.values():
        try:
            limiter.check_start()
        except DeviceError as error:
            yield Finding("problem", name, str(error))
