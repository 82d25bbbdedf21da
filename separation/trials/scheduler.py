"""Selection of the next trial's index, target and condition."""

from collections.abc import Mapping
from typing import Any

from separation.core.errors import ConfigError, RequestRejectedError
from separation.policies.runtime.controller import check_target
from separation.trials.record import Source, Trial
from separation.trials.run_config import RunConfig, TrialSpec


class NextTrial(TrialSpec):
    """Published on `trial/next`, so that the operator can prepare the condition."""

    source: Source
    policy: str
    left: int | None
    """Number of remaining trials, including this one. None if the run has no schedule."""


class TrialScheduler:
    def __init__(self, run_config: RunConfig) -> None:
        self._run_config, self._started_count = run_config, 0

    @property
    def exhausted(self) -> bool:
        return self.get_next_trial().left == 0

    def get_next_trial(self) -> NextTrial:
        run_config, index = self._run_config, self._started_count
        left = len(run_config.schedule) - index if run_config.schedule else None
        spec = TrialSpec(index=index, target=run_config.targets[index % len(run_config.targets)])
        spec = run_config.schedule[index] if left else spec
        # The report pools trials, and detects repeats, within one condition.
        settings = {"profile": run_config.profile, "planted": run_config.plant}
        condition = ", ".join(f"{name} {value}" for name, value in settings.items() if value)
        if condition and not spec.condition:
            spec = spec.model_copy(update={"condition": condition})
        return NextTrial(
            **spec.model_dump(), source=run_config.source, policy=run_config.policy, left=left
        )

    def create_trial(self, arguments: Mapping[str, Any]) -> Trial:
        """Return the next trial. `arguments` of `trial/start` may override target and condition."""
        run_config, spec = self._run_config, self.get_next_trial()
        if self.exhausted:
            raise RequestRejectedError("This run has done its trials. Launch another.")
        if unknown := arguments.keys() - {"target", "condition"}:
            raise ConfigError(f"trial/start takes target and condition, not {', '.join(unknown)}.")
        target = arguments.get("target", spec.target)
        condition = arguments.get("condition", spec.condition)
        if run_config.protocol and (target, condition) != (spec.target, spec.condition):
            raise ConfigError("The protocol sets the target and the condition. Leave them out.")
        check_target(run_config.policy, run_config.allowed_targets, target)
        return Trial(
            id=f"{run_config.run_id}/trial-{self._started_count + 1:04d}",
            index=spec.index,
            task=run_config.robot.task,
            source=run_config.source,
            target=target,
            condition=None if condition is None else str(condition),
            protocol=run_config.protocol,
            seed=run_config.seed if run_config.simulated else None,
            policy=run_config.policy,
            policy_sha256=run_config.policy_sha256,
            uses_ground_truth=run_config.uses_ground_truth,
            lockstep=run_config.lockstep,
        )

    def mark_started(self) -> None:
        self._started_count += 1
