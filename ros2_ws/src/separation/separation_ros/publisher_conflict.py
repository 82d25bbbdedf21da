"""Detection of a second publisher of readings that must have one source."""

import math
import time
from collections.abc import Mapping
from typing import Any

from separation.core.errors import DeviceError
from separation.ros.node import BaseNode, PollingSubscription

CONFLICT_TIMEOUT_S = 5.0
"""How long a conflict lasts after its last evidence, while the topic has several publishers."""
MONITOR_QUEUE_DEPTH = 200


def describe_publisher_conflict(node: BaseNode, topic_name: str) -> str | None:
    """Return an error message that names the publishers of `topic_name`, if there are several."""
    if node.count_publishers(topic_name) < 2:
        return None
    node_names = sorted(peer.node_name for peer in node.get_publishers_info_by_topic(topic_name))
    return (
        f"A second publisher sends this robot's readings on {topic_name}. Its publishers are the "
        f"nodes {', '.join(node_names)}. Stop the one that is not the robot's own."
    )


class PublisherConflictDetector:
    """Detects two publishers of one robot's joints on a topic that other robots may share.

    The publisher count is not sufficient there, and rclpy on Jazzy does not identify a message's
    publisher. Each publisher's sequence numbers increase, however, so one that does not increase
    indicates a second publisher.
    """

    def __init__(self, node: BaseNode, topic_name: str) -> None:
        self._node, self._topic_name = node, topic_name
        self._sequence_number = -1
        self._conflict_s = -math.inf

    def check_message(self, message_info: Mapping[str, Any]) -> None:
        """Raise DeviceError during a conflict. Call for each message with this robot's joints."""
        sequence_number, now_s = message_info.get("publication_sequence_number"), time.monotonic()
        if sequence_number is None:  # The middleware does not provide it.
            return
        if sequence_number <= self._sequence_number:
            self._conflict_s = now_s
        self._sequence_number = sequence_number
        if now_s - self._conflict_s < CONFLICT_TIMEOUT_S and (
            message := describe_publisher_conflict(self._node, self._topic_name)
        ):
            raise DeviceError(message)


class OwnTopicMonitor:
    """Detects a second publisher on a topic that `node` publishes.

    It subscribes only while the graph lists two publishers. Messages that the node's filter drops,
    such as those of a played bag, do not count as a conflict.
    """

    def __init__(self, node: BaseNode, signal: str) -> None:
        self._node, self._signal = node, signal
        self._topic_name = node.resolve_topic_name(signal)
        self._subscription: PollingSubscription | None = None
        self._conflict: str | None = None

    def find_conflict(self) -> str | None:
        """Return the error message of a conflict, judged on the messages since the last call."""
        if self._node.count_publishers(self._topic_name) < 2:
            if self._subscription is not None:
                self._node.destroy_subscription(self._subscription.subscription)
            self._subscription = self._conflict = None
            return None
        if self._subscription is None:
            self._subscription = self._node.create_polling_subscription(
                self._signal, MONITOR_QUEUE_DEPTH, raw=True
            )
            self._detector = PublisherConflictDetector(self._node, self._topic_name)
        for _, message_info in self._subscription.take_messages():
            try:
                self._detector.check_message(message_info)
                self._conflict = None
            except DeviceError as error:
                self._conflict = str(error)
        return self._conflict
