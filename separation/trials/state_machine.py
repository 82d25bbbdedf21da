"""The life cycle of a trial, without ROS: preparing, running, releasing, closing, ended."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from separation.core.errors import RequestRejectedError
from separation.policies.runtime.controller import DONE, HOLD
from separation.registry import TASKS
from separation.trials.faults import FaultCode
from separation.trials.record import Judge, NodeStatus, TickRecord, Trial
from separation.trials.topics import CELL, EVALUATOR, RECORDER

ANSWER_TIMEOUT_S = 15.0


class TrialStateMachine:
    """Consumes node statuses and tick records, and updates `trial`, which the caller publishes."""

    def __init__(
        self, status_topics: Mapping[str, str], sim_time: bool, clock: Callable[[], float]
    ) -> None:
        """`status_topics` maps each required node to its topic. `clock` is monotonic, in s."""
        self.trial: Trial | None = None
        self.statuses: dict[str, NodeStatus] = {}
        self._status_topics, self._sim_time, self._clock = status_topics, sim_time, clock
        self._state_start_s = clock()
        self._last_tick: TickRecord | None = None
        self._latencies_ms: list[float] = []
        self._estimates: dict[str, Any] = {}
        self._phase_entry_counts: Counter[str] = Counter()

    @property
    def idle(self) -> bool:
        return self.trial is None or self.trial.state == "ended"

    @property
    def armed(self) -> bool:
        return CELL in self.statuses and self.statuses[CELL].armed

    def list_unmet_preconditions(self) -> list[str]:
        """Return every reason, other than being disarmed, why no trial can start."""
        problems = []
        for node_name, topic in self._status_topics.items():
            status = self.statuses.get(node_name)
            if status is None:
                problems.append(
                    f"The {node_name} has said nothing on {topic}. Check that its node runs."
                )
                continue
            if status.sim_time != self._sim_time:
                problems.append(
                    f"The {node_name} and the trial node differ in use_sim_time. "
                    "Set it for all nodes at once, with the lockstep option."
                )
            problems += status.unmet_preconditions
        return problems

    def start(self, trial: Trial) -> None:
        """Start `trial`, or raise `RequestRejectedError` with the reason."""
        if self.trial and not self.idle:
            raise RequestRejectedError(
                f"{self.trial.id} is under way. Wait for it, or call trial/stop."
            )
        if unmet_preconditions := self.list_unmet_preconditions():
            raise RequestRejectedError(" ".join(unmet_preconditions))
        if not self.armed:
            raise RequestRejectedError("The robot is disarmed. Call safety/rearm first.")
        self.trial, self._state_start_s = trial, self._clock()
        self._last_tick, self._latencies_ms, self._estimates = None, [], {}
        self._phase_entry_counts.clear()

    def on_status(self, node_name: str, status: NodeStatus) -> None:
        self.statuses[node_name] = status
        self.update()

    def on_tick(self, tick: TickRecord) -> None:
        if not self.trial or tick.trial != self.trial.id or not self.trial.moving:
            return
        self._last_tick = tick
        self._phase_entry_counts[tick.phase] += tick.phase != self.trial.phase
        self._latencies_ms.append(round(tick.latency_ms, 3))
        if self.trial.state == "running" and self.trial.phase != HOLD:
            self._estimates = tick.estimates or self._estimates
        # Ignore the prompt of a tick that was computed before the last confirmation.
        waiting_for = tick.waiting_for if tick.steps_done == self.trial.steps_done else None
        if (tick.phase, waiting_for) != (self.trial.phase, self.trial.waiting_for):
            self.trial = self.trial.with_changes(phase=tick.phase, waiting_for=waiting_for)
            self.update()

    def confirm_step(self) -> None:
        if not self.trial or not self.trial.moving or not self.trial.waiting_for:
            raise RequestRejectedError(
                "No trial is waiting for a step. Watch waiting_for on trial/status."
            )
        self.trial = self.trial.with_changes(waiting_for=None, steps_done=self.trial.steps_done + 1)

    def set_outcome(self, success: bool | None, judge: Judge, metrics: dict[str, Any]) -> None:
        """Record the outcome and let the robot release. `success=None` leaves it unlabelled."""
        if not self.trial or self.trial.state != "running" or self.trial.phase != HOLD:
            raise RequestRejectedError(
                "No trial is waiting for its outcome. Wait for the hold phase."
            )
        repeat_metrics = TASKS[self.trial.task].phase_repeat_metrics
        repeat_counts = {
            name: self._phase_entry_counts[phase] - 1 for name, phase in repeat_metrics
        }
        judged_by = "nobody" if success is None else judge
        self._enter_state(
            "releasing", success=success, judged_by=judged_by, metrics=repeat_counts | metrics
        )

    def abort_trial(self, message: str, code: FaultCode = FaultCode.OTHER) -> None:
        if self.trial and not self.idle:
            self.trial = self.trial.with_fault(message, code)
            if self.trial.state != "closing":
                self._close_trial()

    def update(self) -> None:
        """Make the state transition, if any, that the node statuses and timeouts call for."""
        if not self.trial or self.idle:
            return
        trial = self.trial
        ready = {node_name: s for node_name, s in self.statuses.items() if s.trial == trial.id}
        timed_out = self._clock() - self._state_start_s > ANSWER_TIMEOUT_S
        if trial.state == "closing":
            recorder = ready.get(RECORDER, NodeStatus())
            if recorder.fault or (timed_out and not recorder.closed):
                self.abort_trial(recorder.fault or "The recorder did not close the bag.")
            if recorder.fault or recorder.closed or timed_out:
                self._enter_state("ended")
        elif not self.armed:
            self.abort_trial(self.statuses[CELL].fault or "The robot was disarmed.")
        elif faults := [(s.fault, s.fault_code) for s in ready.values() if s.fault]:
            self.abort_trial(*faults[0])
        elif trial.state == "preparing":
            if not (
                unready_nodes := [
                    node_name for node_name in self._status_topics if node_name not in ready
                ]
            ):
                self._enter_state("running", start_ns=ready[CELL].since_ns)
            elif timed_out:
                self.abort_trial(
                    f"The {' and the '.join(unready_nodes)} did not get ready for the trial."
                )
        elif trial.phase == DONE:
            self._close_trial()
        elif trial.state == "running" and trial.phase == HOLD:
            if trial.source == "dry run":
                self.set_outcome(None, "nobody", {})
            elif EVALUATOR in ready and (metrics := dict(ready[EVALUATOR].outcome or {})):
                self.set_outcome(metrics.pop("success"), "simulator", metrics)

    def _close_trial(self) -> None:
        last = self._last_tick
        self._enter_state(
            "closing",
            waiting_for=None,
            ticks=last.index + 1 if last else 0,
            missed_ticks=last.missed_ticks if last else 0,
            latencies_ms=self._latencies_ms,
            estimates=self._estimates,
        )

    def _enter_state(self, state: str, **changes: Any) -> None:
        assert self.trial is not None
        self.trial, self._state_start_s = (
            self.trial.with_changes(state=state, **changes),
            self._clock(),
        )
