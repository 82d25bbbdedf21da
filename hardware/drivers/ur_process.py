"""The child process that runs ur_rtde for one connection to a UR controller. Any fault ends it.

ur_rtde can crash on a dropped link, hang in a handshake while holding the GIL, and upload its
script again on its own. The separate process isolates the driver from all three. It imports no
other third-party library, so that it restarts quickly.

Standard input is a socket to the parent that carries one JSON object per packet:

- To the child: `position_m` with `sent_s`, or `stop`.
- To the parent: `measured_s` with `joints_rad` and `pose`, or `fault`, or `owns_script`.

The exit code is 0 only if this driver's control script is known not to be loaded.
"""

import json
import math
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dashboard_client import DashboardClient
from rtde_control import RTDEControlInterface
from rtde_receive import RTDEReceiveInterface

from separation.core.errors import DeviceError
from separation.hardware.drivers import ur_probe, ur_status
from separation.hardware.drivers.ur_interpolator import SetpointInterpolator

RATE_HZ = 125.0
"""The maximum RTDE rate of a CB3 controller, and sufficient for targets at 20 Hz."""
PERIOD_S = 1 / RATE_HZ
MAX_MESSAGE_BYTES = 4096
CALL_TIMEOUT_S = 2
"""Timeout of one cycle. SIGALRM then terminates the process, even inside a C++ call."""
UPLOAD_TIMEOUT_S = 7
"""SIGALRM timeout of the script upload, in which ur_rtde waits up to 5 s."""
SCRIPT_STOP_TIMEOUT_S = 0.25
BRAKING_S = 0.04
"""Time to brake from the speed limit. It is short because servoStop does not feed the watchdog."""
MAX_TARGET_AGE_TICKS = 3
MAX_FEEDBACK_AGE_S = 2.5 * PERIOD_S
"""Largest age of the latest RTDE sample at which a servo command or watchdog kick is sent."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The fields of `ur.Config`, plus the arm's speed limit and the policy's period."""

    host: str
    timeout_s: float
    lookahead_s: float
    gain: float
    max_lag_m: float
    max_tracking_error_m: float
    max_speed_m_s: float
    tick_s: float
    read_only: bool = False
    owns_script: bool = False
    """Whether the previous child process may have left its control script loaded."""


class LinkError(DeviceError):
    """RTDE data is missing or invalid, so the controller's state is unknown."""


class Session:
    """One connection to the controller, from the handshake to the end of the control script."""

    def __init__(self, settings: Settings, parent: socket.socket) -> None:
        self.owns_script = settings.owns_script
        """Whether a control script that this driver uploaded may still be loaded."""
        self._settings, self._parent = settings, parent
        self._receive: Any = None
        self._control: Any = None
        self._dashboard: Any = None
        self._interpolator: SetpointInterpolator | None = None
        self._target_sent_s = 0.0
        self._controller_time_s, self._feedback_age_s = -math.inf, 0.0
        self._cycle_start_s = time.monotonic()
        self._pose: list[float] = []

    def run(self) -> None:
        """Run control cycles until the parent disconnects. Raises on any fault."""
        host = self._settings.host
        signal.alarm(CALL_TIMEOUT_S)
        version = ur_probe.query_version(host)
        signal.alarm(CALL_TIMEOUT_S)
        self._receive = RTDEReceiveInterface(host, RATE_HZ, ur_status.VARIABLES)
        if self.owns_script:
            self._stop_orphaned_script(version)
        if not self._settings.read_only:
            signal.alarm(CALL_TIMEOUT_S)
            ur_probe.check_control_requirements(host, version)
        while fault := self._describe_unmet_precondition():
            self.send_message(fault=fault)
            self._poll_link(self._wait_for_cycle())
            if not self._handle_messages():
                return
        if not self._settings.read_only:
            self._start_script(version)
        while self._run_cycle():
            pass

    def send_message(self, **message: Any) -> None:
        """Send `message` to the parent, or drop it if the parent is not reading."""
        with suppress(OSError):  # A frozen or dead parent must not delay stopping the arm.
            self._parent.send(json.dumps(message).encode())

    def stop_script(self) -> None:
        """Brake, stop the control script, and clear `owns_script` once it is reported stopped.

        A script left playing would trip the watchdog, and a paused one could be resumed. A paused
        script reads no commands, so only the dashboard server can stop it.
        """
        if not (self.owns_script and self._receive):
            return
        signal.alarm(CALL_TIMEOUT_S)
        if self._control and self._receive.getRuntimeState() == ur_status.PLAYING:
            with suppress(RuntimeError):
                self._stop_servo()
                self._control.stopScript()
        deadline_s = time.monotonic() + SCRIPT_STOP_TIMEOUT_S
        while (runtime_state := self._receive.getRuntimeState()) != ur_status.STOPPED:
            if time.monotonic() > deadline_s:
                return
            is_halted = runtime_state != ur_status.PLAYING or ur_status.describe_fault(
                self._receive
            )
            if is_halted and self._dashboard:
                dashboard, self._dashboard = self._dashboard, None
                # Ignore a refusal: the controller rejects a dashboard stop in local control.
                with suppress(RuntimeError):
                    dashboard.stop()
            time.sleep(PERIOD_S)
        self.owns_script = False

    def _stop_orphaned_script(self, version: tuple[int, int]) -> None:
        """Stop a script that the previous child process left paused.

        A playing program is not stopped: the watchdog ends this driver's script, so it may be
        the user's.
        """
        if self._receive.getRuntimeState() not in (ur_status.STOPPED, ur_status.PLAYING):
            with suppress(RuntimeError):
                self._connect_dashboard(version)
            self.stop_script()
        self._set_owns_script(False)

    def _start_script(self, version: tuple[int, int]) -> None:
        """Upload the control script, enable its watchdog, and wait until it has started."""
        signal.alarm(UPLOAD_TIMEOUT_S)
        # Connect now for `stop_script`, because new connections are disabled below.
        self._connect_dashboard(version)
        self._set_owns_script(True)
        self._control = RTDEControlInterface(self._settings.host, RATE_HZ)
        _disable_new_connections()
        if not self._control.setWatchdog(1 / self._settings.timeout_s):
            raise DeviceError(ur_status.SCRIPT_NOT_STARTED)
        # Wait for the receive connection, which can report the start one period late.
        while self._receive.getRuntimeState() == ur_status.STOPPED:
            self._control.kickWatchdog()
            time.sleep(PERIOD_S)
        self._pose = self._receive.getActualTCPPose()

    def _connect_dashboard(self, version: tuple[int, int]) -> None:
        if ur_probe.has_dashboard(version):
            self._dashboard = DashboardClient(self._settings.host)
            self._dashboard.connect()

    def _set_owns_script(self, owns_script: bool) -> None:
        """Set `owns_script` here and in the parent, which passes it to the next child process."""
        self.owns_script = owns_script
        self.send_message(owns_script=owns_script)

    def _describe_unmet_precondition(self) -> str | None:
        """Return why the session cannot start yet, or None."""
        fault = ur_status.describe_fault(self._receive)
        if fault or self._settings.read_only:
            return fault
        loaded_program = ur_status.describe_loaded_program(self._receive)
        return loaded_program or ur_status.describe_speed_slider(self._receive)

    def _run_cycle(self) -> bool:
        """Publish one sample and send one servo command. Returns False once the parent is gone."""
        dt_s = self._wait_for_cycle()
        if self._poll_link(dt_s):
            self._publish_sample()
        if not self._handle_messages():
            return False
        # Without feedback, send nothing, so that the controller's watchdog stops the arm.
        if self._control and self._feedback_age_s <= MAX_FEEDBACK_AGE_S:
            self._send_setpoint(dt_s)
        return True

    def _send_setpoint(self, dt_s: float) -> None:
        """Send the next interpolated pose, or only a watchdog kick if there is no recent target."""
        if self._is_stale(self._target_sent_s):
            self._stop_servo()
        if self._interpolator is None:
            accepted = self._control.kickWatchdog()
        else:
            # Send no watchdog kick: servoL feeds the watchdog, and a kick in the same period would
            # overwrite the servo command.
            lookahead_s, gain = self._settings.lookahead_s, self._settings.gain
            pose = self._interpolator.step(dt_s)
            accepted = self._control.servoL(pose, 0.0, 0.0, PERIOD_S, lookahead_s, gain)
        if not accepted:
            # Wait for the cause, which the receive connection can report a period later.
            time.sleep(2 * PERIOD_S)
            raise DeviceError(ur_status.describe_fault(self._receive) or ur_status.SCRIPT_STOPPED)

    def _wait_for_cycle(self) -> float:
        """Sleep until the next cycle, and return the elapsed seconds, capped at three periods.

        The cap prevents a setpoint jump after the process was descheduled.
        """
        signal.alarm(CALL_TIMEOUT_S)
        time.sleep(max(self._cycle_start_s + PERIOD_S - time.monotonic(), 0.0))
        previous_s, self._cycle_start_s = self._cycle_start_s, time.monotonic()
        return min(self._cycle_start_s - previous_s, 3 * PERIOD_S)

    def _poll_link(self, dt_s: float) -> bool:
        """Return whether a new RTDE sample has arrived. Raises LinkError if the link has failed.

        It compares controller timestamps, because ur_rtde reports a silent link as connected.
        """
        if not self._receive.isConnected():
            raise LinkError(ur_status.DISCONNECTED)
        controller_time_s, timeout_s = self._receive.getTimestamp(), self._settings.timeout_s
        if controller_time_s == self._controller_time_s:
            self._feedback_age_s += dt_s
            if self._feedback_age_s > timeout_s:
                raise LinkError(ur_status.RECEIVE_TIMEOUT.format(timeout_s=timeout_s))
            return False
        if not self._controller_time_s < controller_time_s < math.inf:
            raise LinkError(ur_status.INVALID_DATA)
        self._controller_time_s, self._feedback_age_s = controller_time_s, 0.0
        return True

    def _publish_sample(self) -> None:
        """Send the measured joints and pose to the parent. Raises if the sample shows a fault."""
        self._pose, joints_rad = self._receive.getActualTCPPose(), self._receive.getActualQ()
        if not ur_status.is_plausible(self._pose + joints_rad):
            raise LinkError(ur_status.INVALID_DATA)
        if fault := ur_status.describe_fault(self._receive) or self._describe_control_fault():
            raise DeviceError(fault)
        self.send_message(measured_s=self._cycle_start_s, joints_rad=joints_rad, pose=self._pose)

    def _describe_control_fault(self) -> str | None:
        """Return why the arm is not following this session's setpoints, or None."""
        if not self._control:
            return None
        if self._receive.getRuntimeState() != ur_status.PLAYING:
            return ur_status.SCRIPT_STOPPED
        if self._interpolator:
            error_m = self._interpolator.compute_tracking_error_m(self._pose[:3])
            if error_m > (limit_m := self._settings.max_tracking_error_m):
                message = ur_status.TRACKING_ERROR_EXCEEDED
                return message.format(error_mm=1000 * error_m, limit_m=limit_m)
        return ur_status.describe_speed_slider(self._receive)

    def _handle_messages(self) -> bool:
        """Apply the parent's queued messages, and return whether it is still connected."""
        while select.select([self._parent], [], [], 0)[0]:
            try:
                message = json.loads(self._parent.recv(MAX_MESSAGE_BYTES))
            except (OSError, ValueError):  # End of file is an empty packet, which is invalid JSON.
                return False
            if "stop" in message:
                self._stop_servo()
            elif self._control and not self._is_stale(message["sent_s"]):
                self._target_sent_s = message["sent_s"]
                self._set_goal(message["position_m"])
        return True

    def _set_goal(self, goal_m: list[float]) -> None:
        """Interpolate towards `goal_m`. Raises if it is over `max_lag_m` from the tool."""
        settings = self._settings
        if (lag_m := math.dist(goal_m, self._pose[:3])) > settings.max_lag_m:
            raise DeviceError(
                ur_status.LAG_EXCEEDED.format(lag_mm=1000 * lag_m, limit_m=settings.max_lag_m)
            )
        # An upper bound on the delay from a setpoint to its measurement: smoothing plus the link.
        max_delay_s = 2 * settings.lookahead_s + settings.timeout_s
        self._interpolator = self._interpolator or SetpointInterpolator(
            self._pose,
            tick_s=settings.tick_s,
            max_speed_m_s=settings.max_speed_m_s,
            history_length=math.ceil(max_delay_s / PERIOD_S),
        )
        self._interpolator.set_goal(goal_m)

    def _is_stale(self, sent_s: float) -> bool:
        return time.monotonic() - sent_s > MAX_TARGET_AGE_TICKS * self._settings.tick_s

    def _stop_servo(self) -> None:
        """Stop servoing, so that the next target starts from the measured pose."""
        if self._interpolator:
            self._interpolator = None
            self._control.servoStop(self._settings.max_speed_m_s / BRAKING_S)
            self._pose = self._receive.getActualTCPPose()


def _disable_new_connections() -> None:
    """Make opening any further file descriptor fail in this process.

    After a dropped link, ur_rtde reconnects and uploads a script that has no watchdog. It has no
    option to disable that.
    """
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, hard_limit))


def main() -> None:
    parent = socket.socket(fileno=sys.stdin.fileno())
    parent.setblocking(False)
    session = Session(Settings(**json.loads(sys.argv[1])), parent)
    is_link_usable = True
    try:
        session.run()
    except DeviceError as error:
        session.send_message(fault=str(error))
        is_link_usable = not isinstance(error, LinkError)
    except Exception as error:  # ur_rtde's C++ exceptions map to many Python types.
        session.send_message(fault=ur_status.describe_exception(error))
    try:
        # Without a link, the watchdog or the next child process stops the script.
        if is_link_usable:
            session.stop_script()
    finally:
        # Skip ur_rtde's destructors: they sleep, and its threads would reconnect meanwhile.
        os._exit(int(session.owns_script))


if __name__ == "__main__":
    main()
