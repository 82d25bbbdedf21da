"""The policy node: steps the task's controller at 20 Hz on the latest readings."""

import json
import time
from functools import partial
from typing import Any

from std_msgs.msg import String

from separation.core.errors import DeviceError, SeparationError
from separation.hardware.signals import TICK_S, Signals, is_finite
from separation.policies.runtime.pausable_controller import PausableController
from separation.policies.runtime.policy_file import Policy
from separation.policies.runtime.step_scheduler import ControlStepScheduler
from separation.registry import find_task
from separation.ros.messages import Codec
from separation.ros.nodes.run_node import CHECK_PERIOD_S, RunNode, StatusPublisher
from separation.trials.decoding import get_stamp_ns
from separation.trials.record import TickRecord, Trial
from separation.trials.run_config import POLICY_FILE, RunConfig
from separation.trials.topics import POLICY, POLICY_ESTIMATES, POLICY_TICK, TOPICS, QosPreset

MIN_COMMAND_SUBSCRIBER_COUNT = 2
"""Required subscribers of each command topic: the cell node and the recorder node."""


class PolicyNode(RunNode):
    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        self._task = find_task(run_config.robot.task)
        self._check_start = self._task.start_check and self._task.load_component("start_check")
        self._policy = Policy(run_config.run_directory / POLICY_FILE)
        self._codec, self._status_publisher = Codec(run_config.robot), StatusPublisher(self, POLICY)
        self._inputs = self._task.create_controller(
            self._policy, run_config.robot, run_config.targets[0]
        ).inputs
        self._trial: Trial | None = None
        self._controller: PausableController | None = None
        self._scheduler: ControlStepScheduler | None = None
        self._tick_count = 0
        self._latest_messages: dict[str, Any] = {}

        # In real time the first input signal triggers a tick; in lock-step the last to arrive.
        trigger_signals = self._inputs if run_config.lockstep else self._inputs[:1]
        for signal in trigger_signals:
            self.create_topic_subscription(signal, partial(self._on_reading, signal), depth=1)
        self._queues = {
            signal: self.create_polling_subscription(signal, depth=1)
            for signal in self._inputs
            if signal not in trigger_signals
        }
        commands = [
            signal
            for signal in run_config.robot.get_signal_shapes()
            if TOPICS[signal].qos_preset is QosPreset.COMMAND
        ]
        self._signal_publishers = {
            signal: self.create_topic_publisher(signal) for signal in commands
        }
        self._estimates_publisher = self.create_topic_publisher(POLICY_ESTIMATES)
        self._publish_tick = self.create_record_publisher(POLICY_TICK)
        self.subscribe_trial_status(self._on_trial_status)
        self.create_steady_timer(CHECK_PERIOD_S, self._check_preconditions)

    def _on_trial_status(self, trial: Trial) -> None:
        if self._trial is None or trial.id != self._trial.id:
            self._controller, self._scheduler, self._tick_count = None, None, 0
            self._status_publisher.update_status(
                trial=trial.id, fault=self._create_controller(trial)
            )
        self._trial = trial
        self._status_publisher.update_status(state=trial.state)
        if trial.moving and self._scheduler is None:
            timeout_s = self.run_config.robot.timeouts.reading_s
            self._scheduler = ControlStepScheduler(
                self._inputs, trial.start_ns or 0, timeout_s, self.run_config.lockstep
            )
            if self.run_config.lockstep:
                self._run_tick_if_due()

    def _create_controller(self, trial: Trial) -> str | None:
        """Create the controller for `trial`. Returns an error message, or None on success."""
        try:
            controller = self._task.create_controller(
                self._policy, self.run_config.robot, trial.target
            )
        except SeparationError as error:
            return str(error)
        self._controller = PausableController(
            controller, self._task.operator_steps if self.run_config.attended else ()
        )
        return None

    def _on_reading(self, signal: str, message: Any) -> None:
        self._latest_messages[signal] = message
        self._run_tick_if_due()

    def _run_tick_if_due(self) -> None:
        trial, controller, scheduler = self._trial, self._controller, self._scheduler
        if not (trial and trial.moving and controller and scheduler):
            return
        self._poll_readings()
        stamps_ns = {
            signal: get_stamp_ns(message) for signal, message in self._latest_messages.items()
        }
        # In lock-step, use the readings' stamps: the /clock message may arrive after them.
        now_ns = (
            max(stamps_ns.values(), default=0) if self.run_config.lockstep else self.get_time_ns()
        )
        try:
            if scheduler.is_due(stamps_ns, now_ns):
                self._run_tick(trial, controller, scheduler, stamps_ns, now_ns)
        except SeparationError as error:
            self._controller = None
            self._status_publisher.update_status(fault=str(error))

    def _run_tick(
        self,
        trial: Trial,
        controller: PausableController,
        scheduler: ControlStepScheduler,
        stamps_ns: dict[str, int],
        now_ns: int,
    ) -> None:
        """Step the controller once, and publish its commands, its estimates and the tick record."""
        start_ns = time.monotonic_ns()
        readings = self._decode_readings()
        if self._tick_count == 0 and self._check_start:
            self._check_start(self.run_config.robot, readings)
        time_s, release = scheduler.period_index * TICK_S, trial.state == "releasing"
        tick = controller.step(readings, time_s, release, trial.steps_done)
        # Stamp with the time before inference, so that the cell rejects a stalled tick as late.
        for signal, values in tick.commands.items():
            self._signal_publishers[signal].publish(self._codec.encode(signal, values, now_ns))
        # In lock-step the readings do not age, so the latency is only the computation time.
        sent_ns = now_ns + time.monotonic_ns() - start_ns
        sensed_ns = max(
            stamp_ns for signal, stamp_ns in stamps_ns.items() if not signal.endswith("/target")
        )

        estimates = _convert_to_lists(tick.estimates)
        record = TickRecord.model_construct(
            trial=trial.id,
            index=self._tick_count,
            time_s=time_s,
            release=release,
            steps_done=trial.steps_done,
            stamps_ns=stamps_ns,
            inputs=_convert_to_lists(readings),
            phase=tick.phase,
            waiting_for=controller.waiting_for,
            commands=_convert_to_lists(tick.commands),
            estimates=estimates,
            command_ns=now_ns,
            latency_ms=(sent_ns - sensed_ns) / 1e6,
            missed_ticks=scheduler.missed_tick_count,
        )
        self._tick_count += 1
        if estimates:
            self._estimates_publisher.publish(
                String(data=json.dumps({"stamp_ns": now_ns, **estimates}))
            )
        self._publish_tick(record)

    def _poll_readings(self) -> None:
        for signal, subscription in self._queues.items():
            if (message := subscription.take_latest()) is not None:
                self._latest_messages[signal] = message

    def _decode_readings(self) -> Signals:
        readings = {
            signal: self._codec.decode(signal, self._latest_messages[signal])
            for signal in self._inputs
        }
        if non_finite := [signal for signal, values in readings.items() if not is_finite(values)]:
            raise DeviceError(f"{non_finite[0]} was not finite. Check its publisher.")
        return readings

    def _check_preconditions(self) -> None:
        """Between trials, publish the problems that prevent the policy from starting."""
        if self._trial and self._trial.moving:
            return
        self._poll_readings()
        unmet_preconditions = self.list_clock_problems() + self.find_incompatible_publishers(
            self._inputs
        )
        if missing := [signal for signal in self._inputs if signal not in self._latest_messages]:
            unmet_preconditions.append(
                f"The policy has received no message on {', '.join(missing)}."
            )
        else:
            try:
                self._decode_readings()
            except DeviceError as error:
                unmet_preconditions.append(str(error))
        unmet_preconditions += [
            f"{signal} is not yet subscribed to by both the cell and the recorder."
            for signal, publisher in self._signal_publishers.items()
            if publisher.get_subscription_count() < MIN_COMMAND_SUBSCRIBER_COUNT
        ]
        self._status_publisher.update_status(unmet_preconditions=tuple(unmet_preconditions))


def _convert_to_lists(signals: Signals) -> dict[str, Any]:
    return {name: values.tolist() for name, values in signals.items()}
