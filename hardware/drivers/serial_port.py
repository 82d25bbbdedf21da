"""Opens a serial port by an identifier that is stable across replugging, without probing others."""

import errno
import os
import re
from pathlib import Path
from typing import Self

import serial
from pydantic import model_validator
from serial.tools import list_ports

from separation.core.config import Config, SerialNumber
from separation.core.errors import DeviceError

_UNSTABLE_PORT_NAME = re.compile(r"tty(USB|ACM)\d+")
_REMEDIES = {
    errno.ENOENT: "Plug it in, or take its name from /dev/serial/by-id",
    errno.EACCES: "Join the dialout group and log in again",
    errno.EAGAIN: "Close the other program that has it open",
    errno.EBUSY: "Close the other program that has it open",
}


class SerialConfig(Config):
    """The keys that identify a serial port. A serial driver's `Config` extends this class."""

    port: Path | None = None
    """A symlink in /dev/serial/by-id or /dev/serial/by-path, or one created by a udev rule."""
    serial_number: SerialNumber | None = None
    """The USB adapter's serial number, as an alternative to `port`."""

    @model_validator(mode="after")
    def _validate_identity(self) -> Self:
        if (self.port is None) == (self.serial_number is None):
            raise ValueError("give either port or serial_number")
        if self.port and _UNSTABLE_PORT_NAME.fullmatch(self.port.name):
            raise ValueError(
                f"port {self.port} can be another device after replugging, "
                "so use its link in /dev/serial/by-id"
            )
        return self

    @property
    def identity(self) -> str:
        """The port's name in messages and calibration files."""
        return str(self.port or f"USB adapter {self.serial_number}")


def find_port(config: SerialConfig, config_directory: Path) -> str:
    """Return the port's current path. It can change, so call this for every connection."""
    if config.port:
        return str(config_directory / config.port)
    ports = [port for port in list_ports.comports() if port.serial_number]
    matches = [port.device for port in ports if port.serial_number == config.serial_number]
    if len(matches) > 1:
        raise DeviceError(
            f"{', '.join(matches)} share the serial number {config.serial_number}. "
            "Set port to a link in /dev/serial/by-path instead."
        )
    if not matches:
        available = ", ".join(sorted(str(port.serial_number) for port in ports)) or "none"
        raise DeviceError(
            f"No USB serial adapter has the serial number {config.serial_number} "
            f"(found: {available}). Plug it in, or correct serial_number."
        )
    return matches[0]


def open_port(
    config: SerialConfig, config_directory: Path, baud: int, timeout_s: float
) -> serial.Serial:
    """Open and return the port (8N1) with an exclusive lock. Raises DeviceError with the cause."""
    path = find_port(config, config_directory)
    try:
        return serial.Serial(path, baud, timeout=timeout_s, write_timeout=timeout_s, exclusive=True)
    except serial.SerialException as error:
        cause = os.strerror(error.errno) if error.errno else "it is not a serial port"
        remedy = _REMEDIES.get(error.errno or 0, "Check port in the robot file")
        raise DeviceError(f"Cannot open {path}: {cause}. {remedy}.") from None
