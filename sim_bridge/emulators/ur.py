"""Emulator of a UR controller's RTDE, dashboard and script interfaces."""

import struct
import time
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from separation.hardware import signals
from separation.hardware.drivers import ur_status
from separation.hardware.drivers.ur_probe import (
    DASHBOARD_PORT,
    RTDE_PORT,
    SCRIPT_PORT,
    has_dashboard,
)
from separation.hardware.signals import Array
from separation.sim_bridge.emulators.base import MAX_WAIT_S
from separation.sim_bridge.emulators.tcp import Connection, TcpEmulator
from separation.sim_bridge.emulators.ur_rtde import RtdeClient, split_packets
from separation.sim_bridge.emulators.ur_script import ControlScript
from separation.sim_bridge.world import World

CB3_VERSION, E_SERIES_VERSION = (3, 15), (5, 11)


class UrEmulator(TcpEmulator):
    """Forwards servoL positions to the world's arm. The commanded orientation is ignored."""

    device = "arm"
    ports: tuple[int, ...] = (RTDE_PORT, DASHBOARD_PORT, SCRIPT_PORT)

    def __init__(
        self,
        world: World,
        lock: AbstractContextManager[Any],
        version: tuple[int, int] = E_SERIES_VERSION,
    ) -> None:
        """`version` is the controller software's (major, minor); major 10 is PolyScope X."""
        super().__init__(world, lock)
        if not has_dashboard(version):
            self.ports = (RTDE_PORT, SCRIPT_PORT)
        self.speed_slider_fraction = 1.0
        """The slider position that RTDE reports. It does not scale the emulated motion."""
        self.registers_in_use = False
        """If set, the input registers are reported as in use, as when a fieldbus holds them."""
        self.remote_control = True
        self.safety_bits = 1 << ur_status.NORMAL_BIT
        self.script = ControlScript()
        self.clock_s = 0.0
        """The controller's clock. It excludes stalls of this process, so they trip no watchdog."""
        self._version, self._rate_hz = (*version, 0, 0), 125 if version[0] == 3 else 500
        self._clients: dict[Connection, RtdeClient] = {}
        self._applied: list[float] | None = None
        self._stepped_s = time.monotonic()

    def _build_driver_config(self) -> dict[str, Any]:
        return {"name": "ur", "host": self.host}

    def trigger_protective_stop(self) -> None:
        """Set the protective stop bit. The next control period pauses the program."""
        self.safety_bits = 1 << ur_status.PROTECTIVE_STOP_BIT

    def clear_faults(self) -> None:
        """Clear link faults, safety stops and `registers_in_use`. A program stays paused."""
        self.safety_bits, self.registers_in_use = 1 << ur_status.NORMAL_BIT, False
        super().clear_faults()

    def _serve_once(self) -> None:
        requested_periods_s = [
            client.period_s for client in self._clients.values() if client.streaming
        ]
        period_s = max(min([MAX_WAIT_S, *requested_periods_s]), 1 / self._rate_hz)
        self._process_sockets(max(self._stepped_s + period_s - time.monotonic(), 0.0))
        if time.monotonic() >= self._stepped_s + period_s:
            self._step()
            self._send_outputs()

    def _step_disconnected(self) -> None:
        super()._step_disconnected()
        self._step()  # The watchdog keeps running while the link is disconnected.

    def _step(self) -> None:
        """Run one control period: advance the script, and apply its setpoint to the world."""
        previous_s, self._stepped_s = self._stepped_s, time.monotonic()
        dt_s = min(self._stepped_s - previous_s, 1.5 * MAX_WAIT_S)
        self.clock_s += dt_s
        # Pause on any safety stop: PROTECTIVE_STOP_BIT and all higher bits indicate one.
        if self.safety_bits >> ur_status.PROTECTIVE_STOP_BIT:
            self.script.pause_program()
        self.script.step(dt_s)
        setpoint = self.script.setpoint
        if setpoint != self._applied:
            self._set_world_target(
                self._get_world_target() if setpoint is None else np.array(setpoint[:3])
            )
            self._applied = setpoint

    def _send_outputs(self) -> None:
        """Send a data packet to each streaming client whose period has elapsed."""
        values: dict[str, Any] = {}
        for connection, client in self._clients.items():
            if client.streaming and self._stepped_s >= client.due_s:
                client.due_s = self._stepped_s + 0.9 * client.period_s
                values = values or self._collect_outputs()
                self._write(connection, client.pack_outputs(values))

    def _collect_outputs(self) -> dict[str, Any]:
        """Return the current RTDE output values by name."""
        sensed, runtime_state = self._read_world(), self.script.runtime_state
        pose = sensed[signals.ARM_POSE]
        return {
            "timestamp": self.clock_s,
            "actual_q": sensed[signals.ARM_JOINTS].tolist(),
            "actual_TCP_pose": pose[:3].tolist() + to_rotation_vector(pose[3:]).tolist(),
            "robot_mode": ur_status.RUNNING,
            "runtime_state": runtime_state,
            "robot_status_bits": 1
            | (runtime_state == ur_status.PLAYING) << 1,  # Power on, playing.
            "safety_status_bits": self.safety_bits,
            "speed_scaling": 1.0,
            "target_speed_fraction": self.speed_slider_fraction,
            "output_int_register_0": self.script.handshake,
        }

    def _on_connect(self, connection: Connection) -> None:
        if connection.port == RTDE_PORT:
            self._clients[connection] = RtdeClient(self._version)
        elif connection.port == DASHBOARD_PORT:
            self._write(connection, b"Connected: Universal Robots Dashboard Server\n")

    def _close_connection(self, connection: Connection) -> None:
        self._clients.pop(connection, None)
        super()._close_connection(connection)

    def _on_data(self, connection: Connection) -> None:
        if connection.port == RTDE_PORT:
            try:
                self._on_rtde(connection)
            except (struct.error, IndexError):
                self._close_connection(connection)
        elif connection.port == DASHBOARD_PORT:
            for line in connection.take_lines():
                self._write(connection, f"{self._handle_dashboard_request(line)}\n".encode())
        elif b"\nend\n" in connection.received:  # Only a script's last `end` is not indented.
            connection.received = b""
            self.script.start()

    def _on_rtde(self, connection: Connection) -> None:
        client = self._clients[connection]
        packets, connection.received = split_packets(connection.received)
        for packet_type, payload in packets:
            if packet_type == b"U":
                self.script.write(client.unpack_inputs(payload))
                continue
            others = (other for other in self._clients.values() if other is not client)
            registers_taken = self.registers_in_use or any(other.inputs for other in others)
            self._write(connection, client.handle_request(packet_type, payload, registers_taken))

    def _handle_dashboard_request(self, request: str) -> str:
        """Execute one dashboard command, and return its reply."""
        if request == "stop" and not self.remote_control:
            return "Failed to execute: stop"
        if request == "stop":
            self.script.stop()
        elif request == "unlock protective stop":
            self.safety_bits = 1 << ur_status.NORMAL_BIT
        return {
            "stop": "Stopped",
            "unlock protective stop": "Protective stop releasing",
            "PolyscopeVersion": "URSoftware " + ".".join(map(str, self._version)),
            "get serial number": "20005000000",
            "is in remote control": str(self.remote_control).lower(),
        }.get(request, f"could not understand: '{request}'")


def to_rotation_vector(quaternion: Array) -> Array:
    """Return the rotation vector (3,) of a unit quaternion (x, y, z, w), with an angle up to pi."""
    quaternion = -quaternion if quaternion[3] < 0 else quaternion
    half_rad = np.arctan2(np.linalg.norm(quaternion[:3]), quaternion[3])
    return 2 * quaternion[:3] / np.sinc(half_rad / np.pi)
