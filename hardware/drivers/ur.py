"""Driver for a UR5 or UR5e. ur_rtde runs in a child process that is restarted after each fault."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from separation.core import config
from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.arm_config import ArmConfig
from separation.hardware.drivers import ur_process, ur_status
from separation.hardware.drivers.actuator import LINK_TIMEOUT_S, ActuatorWorker
from separation.hardware.drivers.host import Host
from separation.hardware.signals import Array

STARTUP_TIMEOUT_S = 2.0 * ur_process.UPLOAD_TIMEOUT_S
EXIT_TIMEOUT_S = 0.5
"""Time that the child process gets to exit before it is killed."""
CLEANUP_TIMEOUT_S = 1.5
"""Replaces EXIT_TIMEOUT_S when the driver closes while the control script is loaded."""


class Config(config.Config):
    """The keys of `arm.driver` for `name: ur`."""

    host: Host
    """The controller's IP address or host name."""
    timeout_s: float = Field(default=LINK_TIMEOUT_S, ge=0.1, le=1.0)
    """Receive timeout of the driver, and timeout of the controller's watchdog."""
    lookahead_s: float = Field(default=0.05, ge=0.03, le=0.2)
    """servoL's lookahead time. A larger value gives smoother motion and more delay."""
    gain: float = Field(default=500.0, ge=100, le=2000)
    """servoL's proportional gain."""
    max_lag_m: config.Positive = 0.05
    """A target further than this from the measured tool position is rejected as a fault."""
    max_tracking_error_m: config.Positive = 0.005
    """Maximum distance of the tool from the setpoints of the last 2 * lookahead_s + timeout_s."""
    read_only: bool = False
    """Upload no control script, so the pendant keeps control and the arm cannot be armed."""


class UrArm(ActuatorWorker):
    """Publishes joint positions and the tool pose, and servos the tool to targets (3,) in m."""

    def __init__(self, config: Config, section: ArmConfig, config_directory: Path) -> None:
        self._settings = ur_process.Settings(
            **config.model_dump(), max_speed_m_s=section.limits.max_speed_m_s, tick_s=signals.TICK_S
        )
        self._channel: socket.socket | None = None
        self._position_m: Array | None = None
        self._control_requested, self._has_control = not config.read_only, False
        self._owns_script = False
        """Whether a control script that a child process uploaded may still be loaded."""
        super().__init__(f"The arm at {config.host}", target_size=3)

    def engage(self) -> bool:
        """Return whether the control script is running, and request its upload if it is not."""
        if self._settings.read_only:
            raise DeviceError(f"{self._label} is read-only. Remove arm.driver.read_only to arm it.")
        with self._lock:
            self._control_requested = not self._has_control
            return self._has_control

    def stop(self) -> None:
        with self._lock:
            super().stop()
            self._send_message(stop=True)

    def close(self) -> None:
        self.stop()
        super().close()
        if self._owns_script and not self._thread.is_alive():
            with self._spawn_process(read_only=True):
                pass  # Only spawn the child: it stops an orphaned script once it has connected.

    def _get_rearm_target(self) -> Array | None:
        return None if self._position_m is None else self._position_m.copy()

    def _forward_target(self, target: Array) -> None:
        self._send_message(position_m=target.tolist(), sent_s=time.monotonic())

    def _send_message(self, **message: Any) -> None:
        """Send `message` to the child process without blocking."""
        if self._channel:
            # Drop the message if the child is not reading. The watchdog then stops the arm.
            with suppress(OSError):
                self._channel.send(json.dumps(message).encode())

    def _serve(self) -> None:
        """Run one child process, and publish its readings and faults until it exits.

        After a fault the child is read-only, so the pendant keeps control until `engage`.
        """
        read_only = not self._control_requested
        with self._spawn_process(read_only=read_only) as (process, channel):
            reported_fault = False
            for message in self._iter_messages(channel):
                reported_fault = "fault" in message
                if reported_fault:
                    self._has_control = False
                    self._report_fault(f"{self._label} {message['fault']}")
                elif "owns_script" in message:
                    self._owns_script = message["owns_script"]
                elif not read_only:
                    with self._lock:
                        self._control_requested, self._has_control = False, True
                    self._publish_sample(**message)
                elif self._control_requested:
                    return
                else:
                    self._publish_sample(**message)
            if reported_fault or self._closing.is_set():
                return
            timed_out = process.wait(EXIT_TIMEOUT_S) == -signal.SIGALRM
            fault = ur_status.HANDSHAKE_FAILED if timed_out else ur_status.PROCESS_EXITED
            raise DeviceError(f"{self._label} {fault}")

    def _publish_sample(
        self, measured_s: float, joints_rad: list[float], pose: list[float]
    ) -> None:
        """Publish a reading. `pose` is [x, y, z] in m followed by a rotation vector in rad."""
        position_m, rotation_rad = np.array(pose[:3]), np.array(pose[3:])
        tool_pose = np.concatenate([position_m, to_quaternion(rotation_rad)])
        with self._lock:
            self._position_m = position_m
            self._publish(
                {signals.ARM_JOINTS: np.array(joints_rad), signals.ARM_POSE: tool_pose}, measured_s
            )

    def _iter_messages(self, channel: socket.socket) -> Iterator[dict[str, Any]]:
        """Yield the child's messages until it exits or times out, or the driver closes."""
        remaining_s = STARTUP_TIMEOUT_S
        while not self._closing.is_set():
            if not select.select([channel], [], [], signals.TICK_S)[0]:
                remaining_s -= signals.TICK_S
                if remaining_s < 0:
                    yield {"fault": ur_status.PROCESS_UNRESPONSIVE}
                    return
                continue
            try:
                data = channel.recv(ur_process.MAX_MESSAGE_BYTES)
            except ConnectionResetError:
                # Read again: the child exited with unread input, but its output is still queued.
                continue
            if not data:
                return
            message = json.loads(data)
            # Wait longer than timeout_s, so that the child reports a link timeout first.
            is_sample = "measured_s" in message
            remaining_s = 3 * self._settings.timeout_s if is_sample else STARTUP_TIMEOUT_S
            yield message

    @contextmanager
    def _spawn_process(
        self, *, read_only: bool
    ) -> Iterator[tuple[subprocess.Popen[bytes], socket.socket]]:
        """Start a child process and yield it with its socket. On exit, wait for it or kill it."""
        settings = replace(self._settings, read_only=read_only, owns_script=self._owns_script)
        parent_socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        parent_socket.setblocking(False)
        with child_socket:
            process = subprocess.Popen(
                [sys.executable, "-m", ur_process.__name__, json.dumps(asdict(settings))],
                stdin=child_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                # A separate process group keeps Ctrl-C from killing the child before it brakes.
                # The kernel also sends SIGHUP to a suspended child if the parent dies.
                process_group=0,
            )
        self._channel = parent_socket
        try:
            yield process, parent_socket
        finally:
            with self._lock:
                self._channel, self._has_control = None, False
                parent_socket.close()
            needs_cleanup = self._owns_script and self._closing.is_set()
            with suppress(subprocess.TimeoutExpired):
                process.wait(CLEANUP_TIMEOUT_S if needs_cleanup else EXIT_TIMEOUT_S)
            process.kill()
            if process.wait() == 0:
                self._owns_script = False


def to_quaternion(rotation_rad: Array) -> Array:
    """Return the unit quaternion (x, y, z, w) of a rotation vector (3,)."""
    half_angle_rad = np.linalg.norm(rotation_rad) / 2
    return np.append(rotation_rad / 2 * np.sinc(half_angle_rad / np.pi), np.cos(half_angle_rad))
