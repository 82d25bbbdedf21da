"""The interfaces that a hardware driver or simulated device implements.

No method may block: do blocking I/O in a separate thread or process. The constructor connects and
causes no motion. Faults are raised as `separation.hardware.errors.DeviceError`.
"""

from dataclasses import dataclass
from typing import Protocol

from separation.hardware.signals import Array, Signals


@dataclass(frozen=True)
class Reading:
    """One measurement of one device."""

    measured_s: float
    """Measurement time on the supervisor's monotonic clock (`time.monotonic` on hardware)."""
    signals: Signals


class Sensor(Protocol):
    def read(self) -> Reading | None:
        """Return the latest reading, or None before the first.

        Repeated calls may return the same reading, with its original `measured_s`. Raises
        DeviceError while the device is disconnected or reports a fault.
        """

    def close(self) -> None:
        """Disconnect without releasing a grasped object."""


class Actuator(Sensor, Protocol):
    """A device that follows position targets.

    It may also define `engage() -> bool`, which is called before arming to request control of the
    device, and returns whether control has been granted.
    """

    def target(self) -> Array:
        """Return the setpoint from which commands are rate-limited after arming."""

    def send(self, target: Array) -> None:
        """Send a setpoint to which the safety limits have already been applied."""

    def stop(self) -> None:
        """Stop moving and keep the grip. Never raises."""


class Hand(Actuator, Protocol):
    """A hand that reads HAND_JOINTS. `target` returns its impedance controller's current setpoint.

    `target` is also polled while armed: a lasting difference from the last setpoint sent is a
    fault.
    """


class Skin(Sensor, Protocol):
    """A tactile skin that reads SKIN_TAXELS."""


class Arm(Actuator, Protocol):
    """An arm that reads ARM_JOINTS and ARM_POSE. `target` returns the measured tool position."""


class Gripper(Actuator, Protocol):
    """A gripper that reads GRIPPER_JOINTS. `target` returns the last commanded opening."""


class Gel(Sensor, Protocol):
    """A marker-based tactile sensor that reads GEL_SHEAR."""
