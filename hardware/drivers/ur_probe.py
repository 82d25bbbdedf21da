"""Checks of a UR controller's software version and network services.

They run before ur_rtde connects, because its own errors for these causes do not name them.
"""

import socket
import struct
from typing import BinaryIO

from separation.core.errors import DeviceError
from separation.hardware.drivers import ur_status

RTDE_PORT, DASHBOARD_PORT, SCRIPT_PORT = 30004, 29999, 30003
RTDE_HEADER = struct.Struct(">Hc")
"""Packet size in bytes, including this header, and the packet type (an ASCII letter)."""
POLYSCOPE_X_MAJOR = 10
PROBE_TIMEOUT_S = 0.8

_RTDE_PROTOCOL_VERSION = 2
_SERVICE_NAMES = {
    RTDE_PORT: "RTDE",
    DASHBOARD_PORT: "Dashboard Server",
    SCRIPT_PORT: "Real-Time Client Interface",
}
_MIN_MINOR_VERSIONS = {3: 4, 5: 4, POLYSCOPE_X_MAJOR: 10}
"""Oldest minor version, by major version, on which ur_rtde can run its control script."""


def query_version(host: str) -> tuple[int, int]:
    """Return the controller software's (major, minor) version, read over RTDE."""
    try:
        with _connect_service(host, RTDE_PORT) as connection, connection.makefile("rb") as stream:
            _send_request(connection, stream, b"V", struct.pack(">H", _RTDE_PROTOCOL_VERSION))
            major, minor = struct.unpack_from(">II", _send_request(connection, stream, b"v"))
    except (OSError, struct.error):
        raise DeviceError(ur_status.HANDSHAKE_FAILED) from None
    return major, minor


def check_control_requirements(host: str, version: tuple[int, int]) -> None:
    """Raise DeviceError if `version` is too old, or a service needed for control is disabled."""
    major, minor = version
    if minor < (min_minor := _MIN_MINOR_VERSIONS.get(major, 0)):
        raise DeviceError(
            f"runs PolyScope {major}.{minor}, which ur_rtde cannot control. "
            f"Update it to {major}.{min_minor} or later."
        )
    if has_dashboard(version):
        _connect_service(host, DASHBOARD_PORT).close()
    _connect_service(host, SCRIPT_PORT).close()


def has_dashboard(version: tuple[int, int]) -> bool:
    """Return whether this (major, minor) version has a dashboard server."""
    return version[0] < POLYSCOPE_X_MAJOR


def _connect_service(host: str, port: int) -> socket.socket:
    try:
        return socket.create_connection((host, port), PROBE_TIMEOUT_S)
    except OSError as error:
        raise DeviceError(
            f"cannot be reached on port {port}: {error.strerror or error}. {ur_status.LINK_REMEDY} "
            f"On PolyScope 5.10 or later, enable {_SERVICE_NAMES[port]} under Settings > "
            "Security > Services."
        ) from None


def _send_request(
    connection: socket.socket, stream: BinaryIO, packet_type: bytes, payload: bytes = b""
) -> bytes:
    """Send an RTDE request and return the payload of its reply, skipping text messages."""
    connection.sendall(RTDE_HEADER.pack(RTDE_HEADER.size + len(payload), packet_type) + payload)
    while True:
        size, reply_type = RTDE_HEADER.unpack(stream.read(RTDE_HEADER.size))
        if reply_type not in (packet_type, b"M") or size < RTDE_HEADER.size:
            raise DeviceError(ur_status.HANDSHAKE_FAILED)
        reply = stream.read(size - RTDE_HEADER.size)
        if reply_type == packet_type:
            return reply
