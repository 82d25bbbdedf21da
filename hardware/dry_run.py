"""Actuator wrapper for `--dry-run`: reads the real device and sends it nothing."""

import numpy as np

from separation.hardware import signals
from separation.hardware.devices import Actuator, Reading
from separation.hardware.signals import Array

_POSITION_SIGNALS = (signals.HAND_JOINTS, signals.ARM_POSE, signals.GRIPPER_JOINTS)


class DryRunActuator:
    """Offsets position readings as if each target was reached, so that a controller proceeds."""

    def __init__(self, device: Actuator) -> None:
        self._device = device
        self._offset: Array | None = None

    def read(self) -> Reading | None:
        reading = self._device.read()
        if reading is None or self._offset is None:
            return reading
        shifted = dict(reading.signals)
        for name in shifted.keys() & _POSITION_SIGNALS:
            shifted[name] = shifted[name] + np.pad(
                self._offset, (0, len(shifted[name]) - len(self._offset))
            )
        return Reading(reading.measured_s, shifted)

    def target(self) -> Array:
        return self._device.target() + (0 if self._offset is None else self._offset)

    def send(self, target: Array) -> None:
        self._offset = target - self._device.target()

    def stop(self) -> None:
        """Do nothing, since a dry run must not send even a stop command to the device."""

    def close(self) -> None:
        self._device.close()
