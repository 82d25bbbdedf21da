"""Base class of the arm and gripper drivers, which drops targets between a fault and a re-arm."""

import threading
from abc import abstractmethod

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware.drivers.worker import Worker
from separation.hardware.signals import Array, is_finite

LINK_TIMEOUT_S = 0.125
"""Default receive timeout, chosen so that a stop begins within 200 ms of a link failure."""


class ActuatorWorker(Worker):
    """A `Worker` that forwards targets only while it is armed.

    Calling `target` while the device has no fault arms it. A fault or `stop` disarms it.
    """

    def __init__(self, label: str, target_size: int) -> None:
        self._target_size = target_size
        self._armed = False
        self._lock = threading.RLock()
        """Protects the driver's state. Never held during blocking I/O."""
        super().__init__(label)

    def target(self) -> Array:
        """Return the target to re-arm from, and arm the driver unless the device has a fault.

        Raises DeviceError before the first reading.
        """
        with self._lock:
            target = self._get_rearm_target()
            if target is None:
                self.read()
                raise DeviceError(f"{self._label} has sent no reading yet. Wait, then re-arm.")
            self._armed = not isinstance(self._latest, str)
            return target

    def send(self, target: Array) -> None:
        """Forward `target` (target_size,) if armed. An invalid one stops and raises DeviceError."""
        if np.shape(target) != (self._target_size,) or not is_finite(target):
            self.stop()
            raise DeviceError(
                f"{self._label} received the invalid target {target} and has stopped. "
                f"Send finite targets of length {self._target_size}."
            )
        with self._lock:
            if self._armed:
                self._forward_target(target)

    def stop(self) -> None:
        with self._lock:
            self._armed = False

    def _report_fault(self, fault: str) -> None:
        with self._lock:
            self._armed = False
            super()._report_fault(fault)

    @abstractmethod
    def _get_rearm_target(self) -> Array | None:
        """Return the target that holds the current state, or None before the first reading."""

    @abstractmethod
    def _forward_target(self, target: Array) -> None:
        """Pass `target` to the thread or process that does the I/O, without blocking."""
