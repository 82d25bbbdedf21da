"""Emulator of a Robotiq 2F-85 behind the text protocol of its URCap."""

from dataclasses import replace
from typing import Any

from separation.hardware.drivers import robotiq_registers as registers
from separation.sim_bridge.emulators.base import MAX_WAIT_S
from separation.sim_bridge.emulators.robotiq import RobotiqEmulator
from separation.sim_bridge.emulators.tcp import Connection, TcpEmulator

_COMMAND_FIELDS = {
    "ACT": "activate",
    "ATR": "release",
    "GTO": "go",
    "POS": "position",
    "SPE": "speed",
    "FOR": "force",
}
_STATUS_FIELDS = {
    "STA": "state",
    "OBJ": "object_status",
    "FLT": "fault",
    "PRE": "requested_position",
    "POS": "position",
}


class RobotiqUrcapEmulator(RobotiqEmulator, TcpEmulator):
    """Answers GET and SET requests. While `emergency_stop` is set, every value is "?"."""

    ports = (registers.URCAP_PORT,)
    emergency_stop = False

    def _build_driver_config(self) -> dict[str, Any]:
        return {"name": "robotiq_urcap", "host": self.host}

    def clear_faults(self) -> None:
        self.emergency_stop = False
        super().clear_faults()

    def _serve_once(self) -> None:
        self._step()
        self._process_sockets(MAX_WAIT_S)

    def _on_data(self, connection: Connection) -> None:
        for line in connection.take_lines():
            try:
                self._write(connection, self._handle_request(*line.split()).encode())
            except (KeyError, TypeError, ValueError):
                continue  # Ignore an invalid request, because the real URCap's reply is unknown.

    def _handle_request(self, verb: str, *words: str) -> str:
        """Return the reply to the words of one request line."""
        if verb == "SET":
            changes: dict[str, Any] = {
                _COMMAND_FIELDS[name]: min(max(int(value), 0), registers.MAX_COUNT)
                for name, value in zip(words[::2], words[1::2], strict=True)
            }
            self._apply_command(replace(self.command, **changes))
            return "ack"
        if verb != "GET":
            raise ValueError(verb)
        (name,) = words
        if name in _STATUS_FIELDS:
            value = getattr(self._read_status(), _STATUS_FIELDS[name])
        else:
            value = getattr(self.command, _COMMAND_FIELDS[name])
        return f"{name} {'?' if self.emergency_stop else int(value)}\n"
