"""The trial node for `separation dispense`, which runs trials until an order is complete."""

import time
from collections.abc import Mapping
from typing import Any

from separation.core.errors import ConfigError, RequestRejectedError
from separation.dispense.order_state import OrderState
from separation.dispense.state_machine import BOX, OrderStateMachine, OrderStatus
from separation.ros.nodes.trial import TrialNode
from separation.ros.services import create_service
from separation.trials import topics
from separation.trials.record import Trial
from separation.trials.run_config import RunConfig
from separation.trials.scheduler import NextTrial, TrialScheduler


class OrderScheduler(TrialScheduler):
    def __init__(self, run_config: RunConfig, order_state: OrderState) -> None:
        super().__init__(run_config)
        self._order_state = order_state

    def get_next_trial(self) -> NextTrial:
        """Return the next grasp. Indices span the order, so a resumed run repeats no scene."""
        target = self._order_state.get_next_target_count()
        changes = {
            "index": len(self._order_state.grasps),
            "target": target,
            "left": None if target else 0,
        }
        return super().get_next_trial().model_copy(update=changes)


class OrderNode(TrialNode):
    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        assert run_config.order_path is not None
        self._order_machine = OrderStateMachine(
            self._status_topics, self.sim_time, time.monotonic, run_config.order_path
        )
        self._state_machine = self._order_machine
        self._scheduler = OrderScheduler(run_config, self._order_machine.order_state)
        self._status: OrderStatus | None = None
        self._publish_order = self.create_record_publisher(topics.ORDER_STATUS)
        create_service(self, topics.ORDER_ARRIVED, self._on_arrival)

    def _on_arrival(self, arguments: Mapping[str, Any]) -> str:
        if arguments.keys() != {"place"}:
            raise ConfigError(f"{topics.ORDER_ARRIVED} takes one argument, place: box or tray.")
        self._order_machine.confirm_arrival(arguments["place"])
        self._publish_changes()
        return "Continuing."

    def _on_start_request(self, arguments: Mapping[str, Any]) -> str:
        raise RequestRejectedError(
            "The order starts its own trials, once the hand is over the box."
        )

    def _set_outcome(self, arguments: Mapping[str, Any]) -> str:
        raise RequestRejectedError(
            "An order uses the policy's count estimate. Label the trial afterwards."
        )

    def _should_start_trial(self) -> bool:
        return self._order_machine.station == BOX

    def _publish_changes(self) -> None:
        # Confirm the move immediately, since a simulated carrier arm has no travel time.
        if self.run_config.simulated and self._order_machine.move_to:
            self._order_machine.confirm_arrival(self._order_machine.move_to)
        if (status := self._order_machine.get_status()) != self._status:
            self._status = status
            self._publish_order(status)
            if not status.uncertain:
                self._publish_next_trial(self._scheduler.get_next_trial())
        super()._publish_changes()

    def _format_result(self, trial: Trial) -> str:
        order_state = self._order_machine.order_state
        grasp = order_state.grasps[-1]
        if trial.fault:
            return f"{trial.fault} {order_state.format_progress()}"
        return f"{grasp.verdict}, {grasp.status}; {order_state.format_progress()}"


def create_trial_node(name: str, run_config: RunConfig) -> TrialNode:
    return (OrderNode if run_config.order else TrialNode)(name, run_config)
