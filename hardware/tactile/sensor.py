"""Base class and timeouts of the tactile sensor drivers."""

import time
from dataclasses import dataclass

from separation.core.errors import DeviceError
from separation.hardware.devices import Reading
from separation.hardware.drivers.worker import Worker
from separation.hardware.signals import Array

SILENCE_S = 1.0
"""Timeout after which a driver reports a disconnect. `timeouts.reading_s` stops a trial earlier."""
POLL_S = 0.02
STALL_S = 0.15
"""Longest gap between polls. Data read after a longer gap has an unknown age and is dropped."""


@dataclass(frozen=True)
class RawFrame:
    """An uncalibrated measurement: a skin's ADC counts or a gel's image."""

    measured_s: float
    values: Array


class TactileSensor(Worker):
    """A driver that provides raw frames once connected, and readings only if it is calibrated.

    It never tares automatically, because a grasped object may load the sensor on connection.
    """

    _raw: RawFrame | None = None

    def read_raw(self) -> RawFrame | None:
        """Return the latest raw frame, or None before the first. Raises DeviceError if stale."""
        frame = self._raw
        if frame is None or time.monotonic() - frame.measured_s > SILENCE_S:
            self.read()
        return frame

    def read(self) -> Reading | None:
        reading = super().read()
        if reading and (age_s := time.monotonic() - reading.measured_s) > SILENCE_S:
            raise DeviceError(
                f"{self._label} has sent nothing for {age_s:.0f} s. Check its cable and power."
            )
        return reading

    def _report_uncalibrated(self, section: str) -> None:
        self._report_fault(
            f"{self._label} has no calibration. Run separation calibrate, and name the file "
            f"as {section}.driver.calibration."
        )
