"""The recorder node: writes a bag with every topic, and `trial.json`, for each trial."""

import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from rclpy.serialization import deserialize_message
from std_msgs.msg import String

from separation.core.files import translate_write_errors
from separation.policies.runtime.controller import HOLD
from separation.registry import find_task
from separation.ros.nodes.run_node import RunNode, StatusPublisher
from separation.trials import topics
from separation.trials.bag import SYNC_S, BagWriter, create_channel
from separation.trials.record import TickRecord, Trial, save_trial
from separation.trials.run_config import RunConfig
from separation.trials.topics import POLICY_TICK, RECORDER, STATUS_TOPICS, TOPICS, QosPreset

DRAIN_PERIOD_S = 0.05
QUEUE_DEPTH = 2000
"""Messages per topic: enough to buffer a disk stall of several seconds."""
LAST_TICK_TIMEOUT_S = 2.0


class RecorderNode(RunNode):
    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        self._required_topics = topics.list_required_topics(run_config.robot)
        names = [*self._required_topics, topics.DIAGNOSTICS] + [topics.CLOCK] * run_config.lockstep
        names += [topics.ORDER_STATUS] * (run_config.order is not None)
        if run_config.simulated:
            names += [topics.TRUTH, STATUS_TOPICS[topics.EVALUATOR]]
            names += find_task(run_config.robot.task).ground_truth_signals
        self._queues = {
            name: self.create_polling_subscription(name, QUEUE_DEPTH, raw=True) for name in names
        }
        self._channels = {
            run_config.resolve_topic(name): create_channel(TOPICS[name]) for name in names
        }
        self._latest_messages: dict[str, tuple[bytes, int, int]] = {}
        self._trial: Trial | None = None
        self._bag: BagWriter | None = None
        self._last_sync_s = self._last_status_s = 0.0
        self._status_publisher = StatusPublisher(self, RECORDER)
        self.subscribe_trial_status(self._on_trial_status)
        self.create_steady_timer(DRAIN_PERIOD_S, self._update_recording)
        self.resources.callback(self._handle_shutdown)

    def _on_trial_status(self, trial: Trial) -> None:
        is_new = self._trial is None or trial.id != self._trial.id
        with self._translate_write_errors():
            if is_new:
                self._drain_queues()
                self._close_bag()
            self._trial, self._last_status_s = trial, time.monotonic()
            if is_new:
                self._status_publisher.update_status(trial=None, fault=None, closed=False)
                self._open_bag(trial)
                self._status_publisher.update_status(trial=trial.id)
            elif self._bag and trial.moving and trial.phase == HOLD:
                # Save now, so that the phase and outcome survive a kill of this process.
                save_trial(self._get_bag_directory(trial), trial)
        self._update_recording()

    def _update_recording(self) -> None:
        with self._translate_write_errors():
            self._drain_queues()
            if self._bag and (conflicts := self._find_clock_conflicts()):
                self._status_publisher.update_status(fault=conflicts[0])
            if self._bag is None:
                self._status_publisher.update_status(
                    unmet_preconditions=tuple(self._list_problems())
                )
            elif self._is_recording_complete():
                self._close_bag()
                self._status_publisher.update_status(closed=True)
            elif time.monotonic() - self._last_sync_s > SYNC_S:
                self._last_sync_s = time.monotonic()
                self._bag.flush()
                # Publish a heartbeat, without which the trial node aborts the trial.
                self._status_publisher.publish_status()

    def _open_bag(self, trial: Trial) -> None:
        bag_directory = self._get_bag_directory(trial)
        bag_directory.mkdir()
        save_trial(bag_directory, trial)
        self._bag = BagWriter(bag_directory, self._channels)
        now_ns = time.time_ns()
        for path in self.run_config.list_attachment_paths():
            self._bag.add_attachment(
                str(path.relative_to(self.run_config.run_directory)), path.read_bytes(), now_ns
            )
        for name, (data, _, sent_ns) in self._latest_messages.items():
            if TOPICS[name].qos_preset is QosPreset.LATCHED and name != POLICY_TICK:
                self._bag.write(self.run_config.resolve_topic(name), data, now_ns, sent_ns)
        self._bag.flush()

    def _drain_queues(self) -> None:
        for name, subscription in self._queues.items():
            topic = self.run_config.resolve_topic(name)
            messages = list(subscription.take_messages())
            if len(messages) >= QUEUE_DEPTH and self._bag:
                self._status_publisher.update_status(
                    fault=f"The recorder fell behind, and lost messages on {name}."
                )
            for data, message_info in messages:
                self._latest_messages[name] = (
                    data,
                    message_info["received_timestamp"],
                    message_info["source_timestamp"],
                )
                if self._bag:
                    self._bag.write(topic, *self._latest_messages[name])

    def _is_recording_complete(self) -> bool:
        """Return whether the trial is over, and its last tick and status are in the bag."""
        trial = self._trial
        if trial is None or not trial.over:
            return False
        if time.monotonic() - self._last_status_s > LAST_TICK_TIMEOUT_S:
            return True
        with suppress(KeyError, ValueError):
            if (
                Trial.model_validate_json(self._get_latest_json(topics.TRIAL_STATUS)).state
                == trial.state
            ):
                last_tick = trial.ticks and TickRecord.model_validate_json(
                    self._get_latest_json(POLICY_TICK)
                )
                return not last_tick or (
                    last_tick.trial == trial.id and last_tick.index + 1 >= trial.ticks
                )
        return False

    def _get_latest_json(self, name: str) -> str:
        return deserialize_message(self._latest_messages[name][0], String).data

    def _close_bag(self) -> None:
        bag, self._bag, trial = self._bag, None, self._trial
        if bag and trial:
            bag.close()
            save_trial(
                self._get_bag_directory(trial),
                trial.with_changes(state="ended") if trial.over else trial,
            )

    def _handle_shutdown(self) -> None:
        with self._translate_write_errors():
            self._drain_queues()
            self._close_bag()

    def _list_problems(self) -> list[str]:
        missing = [
            name
            for name in self._required_topics
            if not self._queues[name].subscription.get_publisher_count()
            or (TOPICS[name].qos_preset is QosPreset.SENSOR and name not in self._latest_messages)
        ]
        problems = self.list_clock_problems() + self._find_clock_conflicts()
        if missing:
            problems += self.find_incompatible_publishers(missing)
            problems.append(f"The recorder has received no message on {', '.join(missing)}.")
        return problems

    def _find_clock_conflicts(self) -> list[str]:
        """Return an error message if the lock-step clock has a second publisher.

        All lock-step runs use the same stamps, so their readings cannot be distinguished.
        """
        clock = self._queues.get(topics.CLOCK)
        if clock is None or clock.subscription.get_publisher_count() <= 1:
            return []
        return [
            f"{self.run_config.resolve_topic(topics.CLOCK)} has a second publisher, such as "
            "ros2 bag play. Stop it, or give this run another --namespace."
        ]

    def _get_bag_directory(self, trial: Trial) -> Path:
        return self.run_config.run_directory / trial.directory_name

    def _translate_write_errors(self) -> AbstractContextManager[None]:
        """Return a context that turns OSError into StorageError, which ends the run."""
        return translate_write_errors(self.run_config.run_directory)
