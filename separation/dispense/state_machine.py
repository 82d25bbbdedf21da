"""The trial state machine for orders.

The hand opens at the start and at the end of a trial, so both wait until its position over the box
or the tray is confirmed.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from separation.core.errors import RequestRejectedError
from separation.dispense.order_state import OrderState
from separation.hardware.signals import TICK_S
from separation.policies.pellets.verdict import UNSURE
from separation.policies.runtime.controller import DONE, HOLD, VERDICT
from separation.trials.record import Judge, TickRecord, Trial
from separation.trials.state_machine import TrialStateMachine

Station = Literal["box", "tray"]
BOX: Station = "box"
TRAY: Station = "tray"


class OrderStatus(BaseModel):
    """Published on `order/status`."""

    ordered: int
    delivered: int
    uncertain: int
    move_to: Station | None
    """Where the operator or a carrier arm must move the hand, then confirm on `order/arrived`."""


class OrderStateMachine(TrialStateMachine):
    """Starts a trial only over the box. Releases over the tray if accepted, else over the box."""

    def __init__(
        self,
        status_topics: Mapping[str, str],
        sim_time: bool,
        clock: Callable[[], float],
        path: Path,
    ) -> None:
        """`path` is the order.json to load and update."""
        super().__init__(status_topics, sim_time, clock)
        self.order_state, self._path = OrderState.read(path), path
        self.station: Station | None = None
        """The hand's confirmed position, or None if it is unknown."""
        self._destination: Station | None = None
        self._grasp_in_progress = False
        self._last_grasp_end_s: float | None = None

    @property
    def move_to(self) -> Station | None:
        if self.idle:
            destination = (
                BOX
                if self.order_state.get_next_target_count() and not self.list_unmet_preconditions()
                else None
            )
        else:
            destination = self._destination if self._holding else None
        return destination if self.armed and destination != self.station else None

    def get_status(self) -> OrderStatus:
        state = self.order_state
        return OrderStatus(
            ordered=state.ordered,
            delivered=state.delivered,
            uncertain=state.uncertain,
            move_to=self.move_to,
        )

    def confirm_arrival(self, station: object) -> None:
        """Record that the hand is at `station`, which must equal `move_to`.

        The caller names the station, so that a late or duplicate call cannot confirm another move.
        """
        if self.idle and (unmet_preconditions := self.list_unmet_preconditions()):
            raise RequestRejectedError(" ".join(unmet_preconditions))
        if self.move_to is None:
            raise RequestRejectedError(
                "The order is not waiting for a move. Watch move_to on order/status."
            )
        if station != self.move_to:
            raise RequestRejectedError(
                f"The hand has to be over the {self.move_to}. Move it there first."
            )
        self.station = self.move_to
        self.update()

    def start(self, trial: Trial) -> None:
        if self.station != BOX:
            raise RequestRejectedError(
                "A trial begins by opening the hand. Move it over the box first."
            )
        super().start(trial)
        self._destination, self._grasp_in_progress = None, True
        if self._last_grasp_end_s is None:
            self._last_grasp_end_s = self._clock()
        self.order_state.begin_grasp(trial.id)
        self.order_state.save(self._path)

    def on_tick(self, tick: TickRecord) -> None:
        is_current_trial = (
            self.trial is not None and tick.trial == self.trial.id and self.trial.moving
        )
        if is_current_trial and tick.phase == HOLD and self._destination is None:
            accepted = self.order_state.accept_verdict(tick.estimates.get(VERDICT, UNSURE))
            self.order_state.save(self._path)
            self._destination = TRAY if accepted else BOX
            if accepted:
                self.station = None
        super().on_tick(tick)

    def set_outcome(self, success: bool | None, judge: Judge, metrics: dict[str, Any]) -> None:
        """Ignore the outcome, which would open the hand, until the hand is at its destination.

        `update` sets it again after the move.
        """
        if self.station is not None and self.station == self._destination:
            super().set_outcome(success, judge, metrics)

    def update(self) -> None:
        was_idle = self.idle
        super().update()
        # Check the trial's fault too, which is set before the cell node reports that it disarmed.
        faulted = not was_idle and self.trial is not None and self.trial.fault is not None
        if faulted or not self.armed or (self.idle and self.list_unmet_preconditions()):
            # Clear the position, because the operator may have moved a stopped hand.
            self.station = None
        if self.trial and self._holding and self.trial.source == "hardware":
            self.set_outcome(None, "nobody", {})
        if self.trial and self.trial.over and self._grasp_in_progress:
            self._grasp_in_progress = False
            self._end_grasp(self.trial)

    @property
    def _holding(self) -> bool:
        return self.trial is not None and (self.trial.state, self.trial.phase) == ("running", HOLD)

    def _end_grasp(self, trial: Trial) -> None:
        assert self._last_grasp_end_s is not None
        start_s, self._last_grasp_end_s = self._last_grasp_end_s, self._clock()
        seconds = trial.ticks * TICK_S if trial.lockstep else self._last_grasp_end_s - start_s
        self.order_state.end_grasp(trial.phase == DONE, seconds, trial.metrics.get("count"))
        self.order_state.save(self._path)
