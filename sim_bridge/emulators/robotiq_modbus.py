"""Emulator of a Robotiq 2F-85 as a Modbus RTU slave on a pseudo-terminal."""

import struct
from typing import Any

from separation.hardware.drivers import robotiq_registers as registers
from separation.hardware.drivers.robotiq_registers import Command
from separation.sim_bridge.emulators.base import MAX_WAIT_S, Link
from separation.sim_bridge.emulators.pty import SerialEmulator
from separation.sim_bridge.emulators.robotiq import RobotiqEmulator

READ_HOLDING, READ_INPUT, WRITE_ONE, WRITE, WRITE_READ = 3, 4, 6, 16, 23
_BYTE_COUNT_OFFSETS = {WRITE: 6, WRITE_READ: 10}
_FIXED_FRAME_SIZE = 8


class RobotiqModbusEmulator(RobotiqEmulator, SerialEmulator):
    """Emulates the gripper as a Modbus RTU slave.

    Like the real gripper, it ignores an invalid request and sends no exception response.
    """

    _received = b""

    def _build_driver_config(self) -> dict[str, Any]:
        return {"name": "robotiq_modbus", "port": str(self.port)}

    def _serve_once(self) -> None:
        data = self._terminal.read(MAX_WAIT_S)
        self._step()
        # Discard an incomplete frame after a pause on the line, which ends a frame in Modbus RTU.
        self._received = self._received + data if data and self.link is not Link.SILENT else b""
        while len(self._received) >= (size := _get_frame_size(self._received)):
            frame, self._received = self._received[:size], self._received[size:]
            if frame[0] == registers.SLAVE_ID and append_crc(frame[:-2]) == frame:
                self._handle_request(frame[:-2])

    def _handle_request(self, request: bytes) -> None:
        """Execute `request`, a frame without its CRC, and send the reply."""
        function = request[1]
        address, count = struct.unpack_from(">HH", request, 2)
        try:
            if function in (READ_HOLDING, READ_INPUT):
                reply = self._read_registers(address, count)
            elif function == WRITE_READ:
                self._write_registers(int.from_bytes(request[6:8]), request[11:])
                reply = self._read_registers(address, count)
            elif function in (WRITE, WRITE_ONE):
                self._write_registers(address, request[7:] if function == WRITE else request[4:])
                reply = request[2:6]
            else:
                return
        except (IndexError, struct.error):
            return
        self._terminal.write(self._apply_link_fault(append_crc(request[:2] + reply)))

    def _read_registers(self, address: int, count: int) -> bytes:
        words = self._read_status().to_registers()[
            _get_register_slice(address - registers.STATUS_ADDRESS, count)
        ]
        return struct.pack(f">B{count}H", 2 * count, *words)

    def _write_registers(self, address: int, data: bytes) -> None:
        words, count = self.command.to_registers(), len(data) // 2
        words[_get_register_slice(address - registers.COMMAND_ADDRESS, count)] = struct.unpack(
            f">{count}H", data
        )
        self._apply_command(Command.from_registers(words))


def append_crc(frame: bytes) -> bytes:
    """Return `frame` with its CRC-16/MODBUS, computed independently of the driver's library."""
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 if crc & 1 else crc >> 1
    return frame + crc.to_bytes(2, "little")


def _get_frame_size(data: bytes) -> int:
    """Return the size of the request that `data` starts with, or a lower bound of it."""
    offset = _BYTE_COUNT_OFFSETS.get(data[1]) if len(data) > 1 else None
    if offset is None:
        return _FIXED_FRAME_SIZE
    return offset + 3 + (data[offset] if len(data) > offset else 0)


def _get_register_slice(first_index: int, count: int) -> slice:
    """Return the slice of `count` registers from `first_index`. Raises IndexError if invalid."""
    if not 0 <= first_index < first_index + count <= registers.REGISTER_COUNT:
        raise IndexError("no such register")
    return slice(first_index, first_index + count)
