"""Blocking helpers that poll a driver: wait for its first frame, and collect later frames."""

import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware.signals import Array

POLL_S = 0.002
READING_TIMEOUT_S = 15.0
"""Longest wait for a frame without any fault. A UR takes seconds to start its control script."""
STARTUP_FAULT_TIMEOUT_S = 4.0
"""How long a fault is tolerated at start-up, for an Arduino's reset or for DDS discovery."""


class Stamped(Protocol):
    @property
    def measured_s(self) -> float: ...


def wait_for_device[Frame: Stamped](read_latest: Callable[[], Frame | None], device: str) -> None:
    """Block until `read_latest` returns a frame.

    Raises DeviceError on a lasting fault or timeout.
    """
    start_s, first_fault_s = time.monotonic(), None
    while True:
        try:
            if read_latest() is not None:
                return
        except DeviceError:
            first_fault_s = first_fault_s or time.monotonic()
            if time.monotonic() - first_fault_s > STARTUP_FAULT_TIMEOUT_S:
                raise
        if time.monotonic() - start_s > READING_TIMEOUT_S:
            raise _create_timeout_error(device)
        time.sleep(10 * POLL_S)


def collect_frames[Frame: Stamped](
    read_latest: Callable[[], Frame | None], device: str, duration_s: float, min_count: int = 1
) -> list[Frame]:
    """Return the new frames of at least `duration_s`, and at least `min_count` of them."""
    frames: list[Frame] = []
    start_s = received_s = time.monotonic()
    last = read_latest()
    while len(frames) < min_count or time.monotonic() - start_s < duration_s:
        time.sleep(POLL_S)
        frame = read_latest()
        if frame is not None and (last is None or frame.measured_s > last.measured_s):
            frames.append(last := frame)
            received_s = time.monotonic()
        elif time.monotonic() - received_s > READING_TIMEOUT_S:
            raise _create_timeout_error(device)
    return frames


def collect_signal(driver: Any, signal: str, duration_s: float, min_count: int = 1) -> Array:
    """Return `signal` from the readings of `collect_frames`, stacked as (frames, ...)."""
    readings = collect_frames(driver.read, signal.partition("/")[0], duration_s, min_count)
    return np.array([reading.signals[signal] for reading in readings])


def _create_timeout_error(device: str) -> DeviceError:
    return DeviceError(
        f"The {device} sends no new readings. Check its power and cable, and where "
        f"{device}.driver in the robot file looks for it."
    )
