"""The topics and safety services of a robot cell, shared by the simulation and hardware nodes."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from separation.core.errors import DeviceError, DeviceNotReadyError, RequestRejectedError
from separation.hardware.signals import Signals
from separation.hardware.supervisor import SafetySupervisor
from separation.ros.messages import Codec
from separation.ros.nodes.run_node import RunNode, StatusPublisher
from separation.ros.publisher_conflict import OwnTopicMonitor
from separation.ros.services import create_service
from separation.trials.decoding import get_stamp_ns
from separation.trials.record import Trial
from separation.trials.topics import CELL, DIAGNOSTICS, SAFETY_REARM, SAFETY_STOP

POLL_PERIOD_S = 0.01
DIAGNOSTICS_PERIOD_S = 1.0
GRAPH_PERIOD_S = 0.25
ENGAGE_TIMEOUT_S = 3.0
"""How long a re-arm waits for a device to take control, such as a UR starting its script."""


class CellNode(RunNode):
    """Publishes the devices' readings and passes commands to them through `SafetySupervisor`."""

    def attach_devices(self, devices: Mapping[str, Any], clock: Callable[[], float]) -> None:
        """Create the topics and services for `devices`, whose readings are timed on `clock` (s)."""
        robot = self.run_config.robot
        self.supervisor, self.codec = SafetySupervisor(robot, devices, clock), Codec(robot)
        self.status_publisher = StatusPublisher(self, CELL)
        self._device_clock, self._devices = clock, devices
        self._devices_by_command = {
            limiter.command: device for device, limiter in self.supervisor.limiters.items()
        }
        output_signals = [
            name for name in robot.get_signal_shapes() if name not in self._devices_by_command
        ]
        self._signal_publishers = {
            name: self.create_topic_publisher(name) for name in output_signals
        }
        # Monitor the output topics for a second publisher, except in lock-step: such a run has no
        # robot, and already refuses trials while /clock has a second publisher.
        self._monitors = [
            OwnTopicMonitor(self, name) for name in output_signals if not self.run_config.lockstep
        ]
        self._message_counts = dict.fromkeys(output_signals, 0)
        self._graph_problems: list[str] = []
        self._faulted_trial_id: str | None = None
        self._in_trial = False
        self._last_diagnostics_s = time.monotonic()
        self._diagnostics_publisher = self.create_topic_publisher(DIAGNOSTICS)
        for name in self._devices_by_command:
            self.create_topic_subscription(name, partial(self.on_command, name))
        create_service(self, SAFETY_STOP, self._on_stop_request)
        create_service(self, SAFETY_REARM, self._on_rearm_request)
        self.subscribe_trial_status(self.on_trial_status)
        self.create_steady_timer(GRAPH_PERIOD_S, self._check_graph)
        self.create_steady_timer(DIAGNOSTICS_PERIOD_S, self._publish_diagnostics)
        self.resources.callback(self._handle_shutdown)

    def poll_devices(self) -> None:
        """Poll the devices, and publish the applied setpoints and then any new readings.

        The order matters: the last signal published triggers the policy's tick.
        """
        readings = self.supervisor.poll()
        now_ns, now_s = self.get_time_ns(), self._device_clock()
        self._publish_signals(self.supervisor.get_targets(), now_ns)
        for reading in readings:
            self._publish_signals(
                reading.signals, now_ns - round(1e9 * (now_s - reading.measured_s))
            )
        self.update_status()

    def _publish_signals(self, signals: Signals, time_ns: int) -> None:
        for name, values in signals.items():
            if name in self._signal_publishers:
                self._signal_publishers[name].publish(self.codec.encode(name, values, time_ns))
                self._message_counts[name] += 1

    def update_status(self, **changes: Any) -> None:
        unmet_preconditions = (*self.supervisor.problems.values(), *self._graph_problems)
        self.status_publisher.update_status(
            armed=self.supervisor.armed,
            fault=self.supervisor.fault,
            unmet_preconditions=unmet_preconditions,
            **changes,
        )

    def on_command(self, name: str, message: Any) -> None:
        try:
            values = self.codec.decode(name, message)
        except DeviceError as error:
            self.supervisor.latch_fault(str(error))
        else:
            self.supervisor.apply_command(
                self._devices_by_command[name],
                values,
                (self.get_time_ns() - get_stamp_ns(message)) / 1e9,
            )

    def on_trial_status(self, trial: Trial) -> None:
        self.supervisor.expect_commands(trial.moving)
        self._in_trial = not trial.over
        if trial.fault and trial.id != self._faulted_trial_id:
            self._faulted_trial_id = trial.id
            self.supervisor.stop(trial.fault)
        if trial.id != self.status_publisher.status.trial:
            self.update_status(trial=trial.id, since_ns=self.get_time_ns())
        self.update_status()

    def _on_stop_request(self) -> str:
        self.supervisor.stop(f"Stopped by {SAFETY_STOP}.")
        self.update_status()
        return "Stopped. The grip is kept."

    def _handle_shutdown(self) -> None:
        reason = self.run_config.get_stop_reason()
        self.supervisor.stop(reason.message if reason else "The run was shut down.")
        self.update_status()
        self.status_publisher.flush()

    def _on_rearm_request(self) -> str:
        if self._in_trial and not self.supervisor.armed:
            # Reject the re-arm: it could hide the stop from the trial node, which would continue.
            raise RequestRejectedError("The stopped trial has not ended yet. Arm again.")
        self._check_graph()
        if self._graph_problems:
            raise DeviceError(" ".join(self._graph_problems))
        try:
            self.supervisor.rearm_actuators()
        except DeviceNotReadyError:
            self._retry_rearm()
        self.update_status()
        return "Armed."

    def _retry_rearm(self) -> None:
        """Retry arming until every device is ready or ENGAGE_TIMEOUT_S has passed."""
        deadline_s = time.monotonic() + ENGAGE_TIMEOUT_S
        while not self.supervisor.armed:
            time.sleep(POLL_PERIOD_S)
            self.poll_devices()
            try:
                self.supervisor.rearm_actuators()
            except DeviceError:
                if time.monotonic() > deadline_s:
                    raise

    def _check_graph(self) -> None:
        """Find incompatible or duplicate publishers, and latch if a reading has a duplicate."""
        conflicts = [message for monitor in self._monitors if (message := monitor.find_conflict())]
        self._graph_problems = [
            *conflicts[:1],
            *self.find_incompatible_publishers(self._devices_by_command),
        ]
        if conflicts:
            self.supervisor.latch_fault(conflicts[0])

    def _publish_diagnostics(self) -> None:
        elapsed_s, self._last_diagnostics_s = (
            time.monotonic() - self._last_diagnostics_s,
            time.monotonic(),
        )
        array = DiagnosticArray()
        array.header.stamp.sec, array.header.stamp.nanosec = divmod(self.get_time_ns(), 10**9)
        for device in self._devices:
            problem = self.supervisor.problems.get(device)
            rates = [
                KeyValue(key=f"{name} (Hz)", value=f"{count / elapsed_s:.1f}")
                for name, count in self._message_counts.items()
                if name.startswith(f"{device}/")
            ]
            level = DiagnosticStatus.ERROR if problem else DiagnosticStatus.OK
            array.status.append(
                self._create_diagnostic_status(device, level, problem or "OK", rates)
            )
        level = DiagnosticStatus.OK if self.supervisor.armed else DiagnosticStatus.WARN
        level = DiagnosticStatus.ERROR if self.supervisor.fault else level
        state = self.supervisor.fault or ("Armed" if self.supervisor.armed else "Disarmed")
        array.status.append(self._create_diagnostic_status("safety", level, state, []))
        self._message_counts = dict.fromkeys(self._message_counts, 0)
        self._diagnostics_publisher.publish(array)

    def _create_diagnostic_status(
        self, component: str, level: bytes, message: str, values: list[KeyValue]
    ) -> DiagnosticStatus:
        name = self.run_config.resolve_topic(component)
        return DiagnosticStatus(
            level=level, name=name, message=message, hardware_id=component, values=values
        )
