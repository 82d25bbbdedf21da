"""The base class of a run's nodes, and the status publisher that the trial node listens to."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from typing import Any

from rclpy.duration import Duration
from std_msgs.msg import String

from separation.ros.node import BaseNode, PollingSubscription
from separation.trials.message_filter import MIN_QUEUE_DEPTH, MessageFilter
from separation.trials.record import NodeStatus, Trial
from separation.trials.run_config import RunConfig
from separation.trials.topics import CLOCK, STATUS_TOPICS, TOPICS, TRIAL_STATUS, QosPreset, Topic

CHECK_PERIOD_S = 0.05
"""Period at which a node checks its preconditions for starting a trial."""
FLUSH_TIMEOUT_S = 0.1


class FilteredSubscription(PollingSubscription):
    """A polling subscription that drops the messages that `message_filter` rejects."""

    def __init__(self, subscription: Any, topic: str, message_filter: MessageFilter) -> None:
        super().__init__(subscription)
        self._topic, self._filter = topic, message_filter

    def take_messages(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        for message, message_info in super().take_messages():
            if self._filter.accept_message(
                self._topic, message, message_info["received_timestamp"]
            ):
                yield message, message_info


class RunNode(BaseNode):
    """A node whose subscriptions deliver only the messages of its own live run."""

    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name)
        self.run_config = run_config
        self.is_finished = False
        self.resources = ExitStack()
        """Cleanup callbacks, which run when the node stops for any reason."""
        self.sim_time = bool(self.get_parameter("use_sim_time").value)

    def create_topic_subscription(
        self,
        name: str,
        callback: Callable[..., None],
        depth: int | None = None,
        topic: Topic | None = None,
        **kwargs: Any,
    ) -> Any:
        message_filter = MessageFilter(self.run_config.run_id, self.run_config.lockstep)

        def filter_message(message: Any) -> None:
            if message_filter.accept_message(name, message):
                callback(message)

        if name in TOPICS and TOPICS[name].qos_preset is QosPreset.LATCHED:
            depth = max(depth or TOPICS[name].depth, MIN_QUEUE_DEPTH)
        return super().create_topic_subscription(name, filter_message, depth, topic, **kwargs)

    def create_polling_subscription(
        self, name: str, depth: int, raw: bool = False, topic: Topic | None = None
    ) -> PollingSubscription:
        depth = max(depth, MIN_QUEUE_DEPTH)
        subscription = super().create_polling_subscription(name, depth, raw, topic).subscription
        return FilteredSubscription(
            subscription, name, MessageFilter(self.run_config.run_id, self.run_config.lockstep)
        )

    def subscribe_trial_status(self, callback: Callable[[Trial], object]) -> None:
        self.subscribe_record(TRIAL_STATUS, Trial, callback)

    def list_clock_problems(self) -> list[str]:
        """Return an error message if `use_sim_time` is set but no clock message has arrived."""
        if not self.sim_time or self.get_time_ns() > 0:
            return []
        return [
            f"The {self.get_name()} node has use_sim_time, but nothing arrives on "
            f"{self.run_config.resolve_topic(CLOCK)}. Set it for all nodes at once, "
            "with the lockstep option."
        ]


class StatusPublisher:
    """Publishes a node's `NodeStatus` on its status topic whenever the status changes."""

    def __init__(self, node: RunNode, node_name: str) -> None:
        self.status = NodeStatus(
            sim_time=node.sim_time,
            unmet_preconditions=(f"The {node_name} is starting.",),
            run_id=node.run_config.run_id,
        )
        self._sequence_numbers = count(1)
        self._publisher = node.create_topic_publisher(STATUS_TOPICS[node_name])

    def update_status(self, **changes: Any) -> None:
        status = self.status.model_copy(update=changes)
        if status != self.status:
            self.status = status
            self.publish_status()

    def publish_status(self) -> None:
        status = self.status.model_copy(
            update={"sequence_number": next(self._sequence_numbers), "published_ns": time.time_ns()}
        )
        self._publisher.publish(String(data=status.model_dump_json()))

    def flush(self) -> None:
        """Wait up to FLUSH_TIMEOUT_S for subscribers to acknowledge the last status."""
        self._publisher.wait_for_all_acked(Duration(seconds=FLUSH_TIMEOUT_S))
