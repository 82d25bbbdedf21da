"""The base node class, which takes each topic's message type and QoS from `TOPICS`."""

from collections.abc import Callable, Iterable, Iterator
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import (
    DurabilityPolicy,
    QoSCompatibility,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)
from std_msgs.msg import String

from separation.ros.middleware import reject_exposed_sockets
from separation.trials.topics import TOPICS, QosPreset, Topic


def get_message_type(topic: Topic) -> Any:
    package, _, name = topic.type.split("/")
    return resolve_name(f"{package}.msg:{name}")


def create_offered_qos(topic: Topic) -> QoSProfile:
    """Return the publisher QoS of `topic`: reliable, and transient local if it is latched."""
    latched = topic.qos_preset is QosPreset.LATCHED
    durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=topic.depth, durability=durability)


def create_requested_qos(topic: Topic, depth: int | None = None) -> QoSProfile:
    """Return the subscriber QoS of `topic`. Sensor topics use best effort, to match any peer."""
    qos = create_offered_qos(topic)
    qos.depth = depth or topic.depth
    if topic.qos_preset is QosPreset.SENSOR:
        qos.reliability = ReliabilityPolicy.BEST_EFFORT
    return qos


class _PollingCallbackGroup(MutuallyExclusiveCallbackGroup):
    """Excludes its subscriptions from the executor's wait set."""

    def can_execute(self, entity: Any) -> bool:
        return False


class PollingSubscription:
    """A subscription that its owner polls, at a tenth of the cost of an executor callback."""

    def __init__(self, subscription: Any) -> None:
        self.subscription = subscription

    def take_messages(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield each queued message with its message info (timestamps and sequence number)."""
        subscription = self.subscription
        with subscription.handle:
            while item := subscription.handle.take_message(subscription.msg_type, subscription.raw):
                yield item

    def take_latest(self) -> Any:
        """Empty the queue and return its newest message, or None if there was none."""
        messages = list(self.take_messages())
        return messages[-1][0] if messages else None


class BaseNode(Node):
    def __init__(self, name: str, **kwargs: Any) -> None:
        # Disable the optional services: each entity slows discovery and every executor spin.
        overrides = [Parameter("start_type_description_service", value=False)]
        with reject_exposed_sockets():
            super().__init__(
                name,
                start_parameter_services=False,
                enable_rosout=False,
                parameter_overrides=overrides,
                **kwargs,
            )
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._polling_group = _PollingCallbackGroup()

    def get_time_ns(self) -> int:
        return int(self.get_clock().now().nanoseconds)

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer on the steady clock, which fires even if `/clock` is not published."""
        return self.create_timer(period_s, callback, clock=self._steady_clock)

    def create_topic_publisher(self, name: str, topic: Topic | None = None) -> Any:
        topic = topic or TOPICS[name]
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(
            get_message_type(topic), name, create_offered_qos(topic), event_callbacks=events
        )

    def create_topic_subscription(
        self,
        name: str,
        callback: Callable[[Any], None] | Callable[[Any, Any], None],
        depth: int | None = None,
        topic: Topic | None = None,
        **kwargs: Any,
    ) -> Any:
        topic = topic or TOPICS[name]
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        qos = create_requested_qos(topic, depth)
        return self.create_subscription(
            get_message_type(topic), name, callback, qos, event_callbacks=events, **kwargs
        )

    def create_polling_subscription(
        self, name: str, depth: int, raw: bool = False, topic: Topic | None = None
    ) -> PollingSubscription:
        return PollingSubscription(
            self.create_topic_subscription(
                name, lambda _: None, depth, topic, callback_group=self._polling_group, raw=raw
            )
        )

    def create_record_publisher(self, name: str) -> Callable[[BaseModel], None]:
        """Return a function that publishes a pydantic model as JSON on the topic `name`."""
        publisher = self.create_topic_publisher(name)
        return lambda record: publisher.publish(String(data=record.model_dump_json()))

    def subscribe_record(
        self, name: str, record_type: type[BaseModel], callback: Callable[[Any], object]
    ) -> Any:
        """Subscribe to JSON on `name`, and pass each valid `record_type` to `callback`."""

        def parse_record(message: String) -> None:
            try:
                record = record_type.model_validate_json(message.data)
            except ValueError:
                self.get_logger().warning(f"Ignored an invalid message on {name}.", once=True)
            else:
                callback(record)

        return self.create_topic_subscription(name, parse_record)

    def find_incompatible_publishers(self, names: Iterable[str]) -> list[str]:
        """Return an error message per publisher on `names` with an incompatible type or QoS."""
        problems = []
        for name in names:
            topic = TOPICS[name]
            for peer in self.get_publishers_info_by_topic(name):
                compatibility, reason = qos_check_compatible(
                    peer.qos_profile, create_requested_qos(topic)
                )
                prefix = f"{name} is published by the node {peer.node_name}"
                if peer.topic_type != topic.type:
                    problems.append(f"{prefix} as {peer.topic_type}. Publish {topic.type}.")
                elif compatibility == QoSCompatibility.ERROR:
                    setting = reason.removeprefix("ERROR: ").partition(";")[0].lower()
                    problems.append(f"{prefix} with an incompatible QoS ({setting}). Match it.")
        return problems
