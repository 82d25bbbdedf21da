"""The trial node: runs the schedule, and serves the services that start, stop and label trials."""

import math
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from std_srvs.srv import Trigger

from separation.core.errors import ConfigError, RequestRejectedError, SeparationError
from separation.ros.nodes.process import logger
from separation.ros.nodes.run_node import CHECK_PERIOD_S, RunNode
from separation.ros.services import create_service
from separation.trials import topics
from separation.trials.faults import FaultCode
from separation.trials.record import NodeStatus, TickRecord, Trial, format_trial_goal
from separation.trials.run_config import RunConfig
from separation.trials.scheduler import TrialScheduler
from separation.trials.state_machine import TrialStateMachine
from separation.trials.summary import format_outcome

STARTUP_TIMEOUT_S = 60.0
"""Timeout for a node's first status. Its imports are slow on a loaded machine."""
BLOCKED_TIMEOUT_S = 10.0
"""Timeout for unmet preconditions in an unattended run, once every node has reported."""
RECORDER_TIMEOUT_S = 3.0
"""Timeout for the heartbeat that the recorder publishes after each disk sync.

The recorder's queues hold more than this duration, so a shorter stall loses no message.
"""
DRY_RUN_LOG_INTERVAL_TICKS = 5


class PreconditionTimeoutError(SeparationError):
    """An unattended run cannot start its next trial, because a precondition stays unmet."""


class TrialNode(RunNode):
    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        self._status_topics = {
            node_name: topics.STATUS_TOPICS[node_name] for node_name in run_config.status_node_names
        }
        self._state_machine = TrialStateMachine(self._status_topics, self.sim_time, time.monotonic)
        self._scheduler = TrialScheduler(run_config)
        self._publish_trial = self.create_record_publisher(topics.TRIAL_STATUS)
        self._publish_next_trial = self.create_record_publisher(topics.NEXT_TRIAL)
        self._published_trial: Trial | None = None
        self._has_been_ready = False
        self._may_arm = not run_config.attended
        self._last_progress_s = time.monotonic()
        self._rearm_client: Any = self.create_client(Trigger, topics.SAFETY_REARM)
        self._rearm_future: Any = None
        self._rearm_errors: list[str] = []
        self._recorder_silent_s = 0.0
        for node_name, topic in self._status_topics.items():
            self.subscribe_record(topic, NodeStatus, partial(self._on_node_status, node_name))
        self.subscribe_record(topics.POLICY_TICK, TickRecord, self._on_tick)
        create_service(self, topics.START_TRIAL, self._on_start_request)
        create_service(self, topics.STOP_TRIAL, self._on_stop_request)
        create_service(self, topics.CONTINUE_TRIAL, self._on_continue_request)
        create_service(self, topics.JUDGE_TRIAL, self._set_outcome)
        self.create_steady_timer(CHECK_PERIOD_S, self._check_recorder)
        self._publish_next_trial(self._scheduler.get_next_trial())
        for device, replacement in run_config.replaced_drivers.items():
            logger.warning(
                f"{device}.driver {replacement.configured} has no emulator and is not run. "
                f"--emulate replaces it with {replacement.actual}."
            )

    def _on_node_status(self, node_name: str, status: NodeStatus) -> None:
        if node_name not in self._state_machine.statuses:
            self._last_progress_s = time.monotonic()
        if node_name == topics.CELL and (status.armed or status.fault):
            self._may_arm = False
        if node_name == topics.RECORDER:
            self._recorder_silent_s = 0.0
        self._state_machine.on_status(node_name, status)
        self._update_state()

    def _check_recorder(self) -> None:
        # Count timer periods, so that a stall of this node does not count against the recorder.
        trial = self._state_machine.trial
        moving = trial is not None and trial.moving
        self._recorder_silent_s = self._recorder_silent_s + CHECK_PERIOD_S if moving else 0.0
        if self._recorder_silent_s > RECORDER_TIMEOUT_S:
            self._state_machine.abort_trial(
                f"The recorder saved nothing for {RECORDER_TIMEOUT_S:g} s. Check the disk."
            )
        self._update_state()

    def _on_tick(self, tick: TickRecord) -> None:
        self._state_machine.on_tick(tick)
        if self.run_config.source == "dry run" and tick.index % DRY_RUN_LOG_INTERVAL_TICKS == 0:
            commands = (
                f"{name} {[round(value, 4) for value in values]}"
                for name, values in tick.commands.items()
            )
            logger.info(f"{tick.time_s:6.2f} s  {tick.phase:<9} would send {'  '.join(commands)}")
        self._publish_changes()

    def _on_start_request(self, arguments: Mapping[str, Any]) -> str:
        return self._start_trial(arguments)

    def _should_start_trial(self) -> bool:
        return not self.run_config.attended and self.run_config.has_end

    def _start_trial(self, arguments: Mapping[str, Any]) -> str:
        trial = self._scheduler.create_trial(arguments)
        self._state_machine.start(trial)
        self._scheduler.mark_started()
        self._publish_next_trial(self._scheduler.get_next_trial())
        self._publish_changes()
        return trial.id

    def _on_stop_request(self) -> str:
        if self._state_machine.idle:
            raise RequestRejectedError("No trial is under way.")
        self._state_machine.abort_trial(f"Stopped by {topics.STOP_TRIAL}.")
        self._publish_changes()
        return "Stopped. The grip is kept."

    def _on_continue_request(self) -> str:
        self._state_machine.confirm_step()
        self._publish_changes()
        return "Continuing."

    def _set_outcome(self, arguments: Mapping[str, Any]) -> str:
        metrics = dict(arguments)
        success = metrics.pop("success", None)
        if not isinstance(success, bool | None) or (success is None and metrics):
            raise ConfigError(
                f"success is {success!r}. Give true or false, or no arguments to label it later."
            )
        if not all(
            isinstance(value, int | float) and math.isfinite(value) for value in metrics.values()
        ):
            raise ConfigError(f"The metrics are {metrics}. Give finite numbers only.")
        self._state_machine.set_outcome(success, "operator", metrics)
        self._publish_changes()
        return "Releasing."

    def _update_state(self) -> None:
        self._state_machine.update()
        self._publish_changes()
        if not self._state_machine.idle:
            self._last_progress_s = time.monotonic()
        elif self._scheduler.exhausted:
            self.is_finished = True
        else:
            self._prepare_next_trial()

    def _prepare_next_trial(self) -> None:
        """Arm and start the next trial if the run is unattended. Raises after a timeout."""
        state_machine, run_config = self._state_machine, self.run_config
        unmet_preconditions = state_machine.list_unmet_preconditions() + self.list_clock_problems()
        if not unmet_preconditions and not self._has_been_ready:
            self._has_been_ready = True
            logger.info(self._format_ready_message())
        if not unmet_preconditions and not state_machine.armed and self._may_arm:
            unmet_preconditions = self._request_rearm()
        elif not unmet_preconditions and state_machine.armed and self._should_start_trial():
            self._start_trial({})
            return

        waits_for_operator = self._has_been_ready and (
            run_config.attended or not run_config.has_end
        )
        all_nodes_reported = len(state_machine.statuses) == len(run_config.status_node_names)
        timeout_s = BLOCKED_TIMEOUT_S if all_nodes_reported else STARTUP_TIMEOUT_S
        if not waits_for_operator and time.monotonic() - self._last_progress_s > timeout_s:
            cell_status = state_machine.statuses.get(topics.CELL, NodeStatus())
            stop_message = (
                f"{cell_status.fault} Nobody called {topics.SAFETY_REARM}, so the run ends."
            )
            # Prefer the cell's problems: a device fault also causes the other nodes' problems.
            raise PreconditionTimeoutError(
                " ".join(cell_status.unmet_preconditions or unmet_preconditions) or stop_message
            )

    def _request_rearm(self) -> list[str]:
        """Call `safety/rearm` without blocking, and return the last rejection message, if any.

        Only simulated runs and dry runs call this. On hardware, the operator arms the robot.
        """
        future = self._rearm_future
        response = future.result() if future and future.done() else None
        if (future is None or response) and self._rearm_client.service_is_ready():
            self._rearm_future = self._rearm_client.call_async(Trigger.Request())
            self._rearm_errors = [response.message] if response and not response.success else []
        return self._rearm_errors

    def _format_ready_message(self) -> str:
        config, namespace = self.run_config, self.run_config.namespace
        message = f"Ready: {config.policy} ({config.source}) in the namespace {namespace}."
        if config.attended:
            option = "" if namespace == topics.HARDWARE_NAMESPACE else f" --namespace {namespace}"
            return f"{message} Disarmed. In a second terminal: separation operate{option}"
        if config.has_end:
            return message
        return f"{message} Waiting for {config.resolve_topic(topics.START_TRIAL)}."

    def _publish_changes(self) -> None:
        """Publish the trial's status if it has changed, and log the result when the trial ends."""
        trial = self._state_machine.trial
        if trial is None or trial == self._published_trial:
            return
        self._published_trial = trial
        self._publish_trial(trial)
        if trial.state == "ended":
            logger.info(
                f"{trial.directory_name}{format_trial_goal(trial)}: {self._format_result(trial)}"
            )
            # Re-arm automatically after a diverged simulation: the next trial resets the world.
            self._may_arm = trial.fault_code is FaultCode.DIVERGED

    def _format_result(self, trial: Trial) -> str:
        return format_outcome(trial)
