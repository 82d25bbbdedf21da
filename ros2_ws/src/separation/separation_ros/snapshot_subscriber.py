"""Read-only access to the latest values on a live run's topics, for the viewer."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from separation.core.errors import DeviceError
from separation.hardware.robot_config import RobotConfig
from separation.ros.messages import Codec
from separation.ros.node import BaseNode
from separation.trials.message_filter import MIN_QUEUE_DEPTH
from separation.trials.topics import POLICY_ESTIMATES, TOPICS, QosPreset
from separation.viewer.frame import JSON_TOPICS, SAFETY_STATE
from separation.viewer.scene import Snapshot


class SnapshotSubscriber:
    """Polls `signals` and the status topics. It creates no publisher, service or client.

    Streams use best effort and short queues. The trial and safety status stay reliable: they are
    published only on a change, so one lost message would show a stopped robot as armed. Their
    publishers keep only the last message and never block on a subscriber.
    """

    def __init__(
        self,
        node: BaseNode,
        robot: RobotConfig,
        signals: Iterable[str],
        accept_message: Callable[[str, Any], bool] = lambda topic, message: True,
    ) -> None:
        self._accept_message = accept_message
        best_effort = {
            POLICY_ESTIMATES: replace(TOPICS[POLICY_ESTIMATES], qos_preset=QosPreset.SENSOR)
        }
        self._subscriptions = {
            name: node.create_polling_subscription(
                name, MIN_QUEUE_DEPTH, topic=best_effort.get(name)
            )
            for name in (*signals, *JSON_TOPICS)
        }
        self._codec = Codec(robot)
        self._latest_values: dict[str, Any] = {}

    def take_snapshot(self) -> Snapshot:
        """Return the latest decoded value of each topic."""
        for name, subscription in self._subscriptions.items():
            accepted = [
                item for item, _ in subscription.take_messages() if self._accept_message(name, item)
            ]
            for message in accepted[-1:]:
                with suppress(DeviceError, ValueError):  # The run's nodes report invalid messages.
                    self._latest_values[name] = (
                        json.loads(message.data)
                        if name in JSON_TOPICS
                        else self._codec.decode(name, message)
                    )
        return self._latest_values

    def take_final_snapshot(self) -> Snapshot:
        """Return the last snapshot, marked as stopped, since the web page outlasts the run."""
        snapshot = self.take_snapshot()
        fault = snapshot.get(SAFETY_STATE, {}).get("fault")
        return {**snapshot, SAFETY_STATE: {"fault": fault or "The run has ended."}}
