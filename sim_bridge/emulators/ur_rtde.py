"""The controller side of the RTDE protocol: packet framing, recipes and field types."""

import re
import struct
from collections.abc import Mapping
from typing import Any

from separation.hardware.drivers.ur_probe import RTDE_HEADER

_FORMATS = {
    "VECTOR6D": "6d",
    "VECTOR3D": "3d",
    "VECTOR6INT32": "6i",
    "INT32": "i",
    "UINT32": "I",
    "UINT64": "Q",
    "DOUBLE": "d",
}
_TYPES = {
    "VECTOR6D": r"(target|actual)_(q|qd|qdd|current|moment)|.*_TCP_.*|joint_control_output"
    r"|joint_temperatures|actual_joint_voltage|actual_current_as_torque|ft_raw_wrench"
    r"|payload_inertia|external_force_torque",
    "VECTOR3D": r"actual_tool_accelerometer|payload_cog",
    "VECTOR6INT32": r"joint_mode",
    "INT32": r"(robot|safety)_mode|(in|out)put_int_register_\d+",
    "UINT32": r"runtime_state|(robot|safety)_status_bits",
    "UINT64": r"actual_digital_(in|out)put_bits",
}
"""A pattern of the field names of each RTDE type. All other fields are DOUBLE."""


class Recipe:
    """The ordered fields of a data packet, parsed from the client's comma-separated names."""

    def __init__(self, names: bytes) -> None:
        self.names = names.decode(errors="replace").rstrip(",").split(",")
        self.types = [
            next(
                (
                    field_type
                    for field_type, pattern in _TYPES.items()
                    if re.fullmatch(pattern, name)
                ),
                "DOUBLE",
            )
            for name in self.names
        ]
        self._layouts = [struct.Struct(">" + _FORMATS[field_type]) for field_type in self.types]

    def pack_values(self, values: Mapping[str, Any]) -> bytes:
        """Return the encoded fields. A field that is missing from `values` is encoded as zeros."""
        fields = []
        for name, layout in zip(self.names, self._layouts, strict=True):
            if (value := values.get(name)) is None:
                fields.append(bytes(layout.size))
            else:
                fields.append(layout.pack(*value if isinstance(value, list) else [value]))
        return b"".join(fields)

    def unpack_values(self, data: bytes) -> dict[str, Any]:
        """Return the scalar fields decoded from `data`, by name."""
        values, offset = {}, 0
        for name, layout in zip(self.names, self._layouts, strict=True):
            values[name] = layout.unpack_from(data, offset)[0]
            offset += layout.size
        return values


class RtdeClient:
    """The state of one RTDE connection: its recipes, output period and streaming flag."""

    def __init__(self, version: tuple[int, ...]) -> None:
        self.inputs: list[Recipe] = []
        self.period_s, self.due_s = 1.0, 0.0
        self.streaming = False
        self._version = version
        self._outputs: Recipe | None = None

    def handle_request(self, packet_type: bytes, payload: bytes, registers_taken: bool) -> bytes:
        """Apply a setup request, and return the reply packet."""
        reply = b"\x01"
        if packet_type == b"v":
            reply = struct.pack(">4I", *self._version)
        elif packet_type == b"O":
            self.period_s = 1 / max(struct.unpack_from(">d", payload)[0], 1.0)
            self._outputs = Recipe(payload[8:])
            reply += ",".join(self._outputs.types).encode()
        elif packet_type == b"I" and registers_taken:
            reply = b"\x00" + b",".join(b"IN_USE" for _ in Recipe(payload).names)
        elif packet_type == b"I":
            self.inputs.append(Recipe(payload))
            reply = bytes([len(self.inputs)]) + ",".join(self.inputs[-1].types).encode()
        elif packet_type in (b"S", b"P"):
            self.streaming = packet_type == b"S"
        return _build_packet(packet_type, reply)

    def unpack_inputs(self, payload: bytes) -> dict[str, Any]:
        """Return the input registers in a data packet, whose first byte is the recipe id."""
        return self.inputs[payload[0] - 1].unpack_values(payload[1:])

    def pack_outputs(self, values: Mapping[str, Any]) -> bytes:
        """Return a data packet with the client's output fields, or no bytes without a recipe."""
        return (
            _build_packet(b"U", b"\x01" + self._outputs.pack_values(values))
            if self._outputs
            else b""
        )


def split_packets(data: bytes) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """Return the (type, payload) of each complete packet in `data`, and the remaining bytes."""
    packets = []
    while len(data) >= RTDE_HEADER.size:
        size, packet_type = RTDE_HEADER.unpack_from(data)
        if size < RTDE_HEADER.size:
            raise struct.error("a packet is shorter than its header")
        if len(data) < size:
            break
        packets.append((packet_type, data[RTDE_HEADER.size : size]))
        data = data[size:]
    return packets, data


def _build_packet(packet_type: bytes, payload: bytes) -> bytes:
    return RTDE_HEADER.pack(RTDE_HEADER.size + len(payload), packet_type) + payload
