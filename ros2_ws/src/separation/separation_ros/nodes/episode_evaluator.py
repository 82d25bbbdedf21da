"""Resets a simulated world for each trial, publishes its ground truth and reports the outcome."""

import json
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from std_msgs.msg import String

from separation.policies.runtime.controller import HOLD
from separation.ros.messages import Codec
from separation.ros.nodes.run_node import RunNode, StatusPublisher
from separation.sim_bridge.world import World
from separation.trials.faults import DIVERGED
from separation.trials.record import TickRecord, Trial
from separation.trials.topics import EVALUATOR, TRUTH


class EpisodeEvaluator:
    def __init__(
        self, node: RunNode, world: World, lock: AbstractContextManager[Any] | None = None
    ) -> None:
        self.trial: Trial | None = None
        self.phase: str | None = None
        self._node, self._world, self._lock = node, world, lock or nullcontext()
        self._codec = Codec(node.run_config.robot)
        self._signal_publishers = {
            name: node.create_topic_publisher(name) for name in (TRUTH, *world.get_true_signals())
        }
        self._status_publisher = StatusPublisher(node, EVALUATOR)
        self._status_publisher.update_status(unmet_preconditions=())

    def prepare_trial(self, trial: Trial) -> Trial:
        """Precompute the scene of `trial`, so that `on_trial_status` is fast. Thread-safe."""
        self._world.prepare_reset(self._get_seed(trial), trial.index)
        return trial

    def on_trial_status(self, trial: Trial) -> bool:
        """Reset the world if `trial` is a new trial, and return whether it is."""
        is_new = self.trial is None or trial.id != self.trial.id
        self.trial = trial
        if is_new:
            with self._lock:
                self._world.reset(self._get_seed(trial), trial.index)
            self.phase = None
            self._status_publisher.update_status(trial=trial.id, fault=None, outcome=None)
        return is_new

    def on_tick(self, tick: TickRecord) -> None:
        """Pass a phase change to the world, and publish the outcome when the hold phase starts."""
        if not self.trial or tick.trial != self.trial.id or tick.phase == self.phase:
            return
        self.phase = tick.phase
        with self._lock:
            self._world.enter_phase(tick.phase)
            should_evaluate = tick.phase == HOLD and not self._world.diverged
            outcome = self._world.evaluate_outcome(self.trial.target) if should_evaluate else None
        if outcome:
            self._status_publisher.update_status(outcome=outcome)

    def publish_truth(self, time_ns: int, **extra_fields: Any) -> None:
        with self._lock:
            signals, truth = self._world.get_true_signals(), self._world.get_ground_truth()
        for name, values in signals.items():
            self._signal_publishers[name].publish(self._codec.encode(name, values, time_ns))
        self._signal_publishers[TRUTH].publish(
            String(data=json.dumps({"stamp_ns": time_ns, **truth, **extra_fields}))
        )
        if self._world.diverged:
            self._status_publisher.update_status(fault=DIVERGED.message, fault_code=DIVERGED.code)

    def _get_seed(self, trial: Trial) -> int:
        return self._node.run_config.seed if trial.seed is None else trial.seed
