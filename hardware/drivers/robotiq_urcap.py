"""Driver for a Robotiq 2F-85 on a UR arm, through the text protocol of Robotiq's URCap."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import Field

from separation.core.errors import DeviceError
from separation.hardware.drivers import robotiq_registers as registers
from separation.hardware.drivers.host import Host
from separation.hardware.drivers.robotiq import GripperConnection, Robotiq, RobotiqConfig
from separation.hardware.drivers.robotiq_registers import Command, Status
from separation.hardware.gripper_config import GripperConfig

MAX_REPLY_BYTES = 32


class Config(RobotiqConfig):
    """The keys of `gripper.driver` for `name: robotiq_urcap`."""

    host: Host
    """The UR controller's address."""
    port: int = Field(default=registers.URCAP_PORT, ge=1, le=65535)


class UrcapConnection:
    """Reads and writes the gripper's registers with the URCap's GET and SET requests."""

    def __init__(self, connection: socket.socket, label: str) -> None:
        self._connection, self._label = connection, label

    def read_status(self) -> Status:
        return Status(
            go=bool(self._read_variable("GTO")),
            object_status=self._read_variable("OBJ"),
            requested_position=self._read_variable("PRE"),
            position=self._read_variable("POS"),
            fault=self._read_variable("FLT"),
            state=self._read_variable("STA"),
        )

    def write(self, command: Command) -> None:
        if command.go:
            values = f"POS {command.position} SPE {command.speed} FOR {command.force} GTO 1"
        else:
            values = f"ACT {command.activate:d} ATR {command.release:d} GTO 0"
        if self._send_request(f"SET {values}", terminator=b"ack") != b"ack":
            raise self._create_reply_error()

    def _read_variable(self, name: str) -> int:
        """Return the value (0 to 255) of the variable `name`, such as "POS"."""
        reply = self._send_request(f"GET {name}", terminator=b"\n")
        match = re.fullmatch(name.encode() + rb" +(\d+|\?+)\s*", reply)
        if match and match[1].startswith(b"?"):
            raise DeviceError(
                f"{self._label} cannot be read by the URCap, as in an emergency stop. "
                "Release the button and power the arm on."
            )
        if not match or int(match[1]) > registers.MAX_COUNT:
            raise self._create_reply_error()
        return int(match[1])

    def _send_request(self, request: str, terminator: bytes) -> bytes:
        """Send one line, and return the reply up to and including `terminator`."""
        self._connection.sendall(f"{request}\n".encode())
        reply = b""
        while not reply.endswith(terminator):
            if not (chunk := self._connection.recv(MAX_REPLY_BYTES)):
                raise ConnectionResetError("the controller closed the connection")
            reply += chunk
            if not reply.isascii() or len(reply) > MAX_REPLY_BYTES:
                raise self._create_reply_error()
        return reply

    def _create_reply_error(self) -> DeviceError:
        return DeviceError(
            f"{self._label} sent no valid reply. Check host and port in the robot file."
        )


class RobotiqUrcap(Robotiq):
    def __init__(self, config: Config, section: GripperConfig, config_directory: Path) -> None:
        self._config = config
        super().__init__(f"The gripper at {config.host}", config, section)

    @contextmanager
    def _connect(self) -> Iterator[GripperConnection]:
        config = self._config
        try:
            with socket.create_connection(
                (config.host, config.port), config.timeout_s
            ) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                yield UrcapConnection(connection, self._label)
        except OSError as error:
            raise DeviceError(
                f"{self._label} cannot be reached: {error.strerror or error}. Check the network, "
                "host in the robot file, and that Robotiq's URCap is installed."
            ) from None
