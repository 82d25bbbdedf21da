"""Replay: run a controller on a trial's recorded inputs and compare with the recorded commands."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separation.core.errors import ConfigError, PolicyError, SeparationError
from separation.hardware.signals import Array, Signals
from separation.policies.runtime.pausable_controller import PausableController
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.trials.reading import Recording, load_recorded_policy
from separation.trials.run_config import POLICY_FILE
from separation.trials.series import Series, read_series

TOLERANCE = 1e-6
"""Largest difference between two commands, in rad or m, that counts as equal."""


@dataclass(frozen=True, kw_only=True)
class Replay:
    recorded: Series
    policy: Policy
    phases: list[str]
    commands: Signals
    """Replayed commands by signal, shape (ticks, size). Shorter than recorded if `stopped` is set.
    """
    stopped: str | None

    @property
    def differences(self) -> Array:
        """The largest difference in any command, on each tick."""
        return np.max([self._compute_differences(name) for name in self.commands], axis=0)

    def find_first_divergence(self) -> dict[str, Any] | None:
        """Describe the first tick on which a command differs."""
        if not len(divergent_ticks := np.flatnonzero(~(self.differences <= TOLERANCE))):
            return None
        tick = int(divergent_ticks[0])
        name = max(self.commands, key=lambda name: self._compute_differences(name)[tick])
        return {
            "tick": tick,
            "time_s": float(self.recorded.time_s[tick]),
            "phase": str(self.recorded.phase[tick]),
            "replayed_phase": self.phases[tick],
            "signal": name,
            "recorded": self.recorded.commands[name][tick].tolist(),
            "replayed": self.commands[name][tick].tolist(),
        }

    def summarise_phases(self) -> list[dict[str, Any]]:
        """Return tick counts and the largest command difference for each contiguous phase."""
        starts, differences = self.recorded.find_phase_starts(), self.differences
        starts = starts[starts < len(differences)]
        return [
            {
                "phase": str(self.recorded.phase[start]),
                "time_s": float(self.recorded.time_s[start]),
                "ticks": len(part),
                "parted_ticks": int((~(part <= TOLERANCE)).sum()),
                "max_command_difference": float(part.max()),
            }
            for start, part in zip(starts, np.split(differences, starts[1:]), strict=True)
        ]

    def _compute_differences(self, name: str) -> Array:
        replayed = self.commands[name]
        return np.abs(replayed - self.recorded.commands[name][: len(replayed)]).max(axis=1)


def replay_trial(recording: Recording, policy: Policy | None = None) -> Replay:
    """Replay the trial through `policy`, by default the recorded one.

    The replay is open-loop: the inputs are the recorded ones, even if the commands differ.
    """
    trial, series = recording.trial, read_series(recording)
    # The controller is stateful, so the replay must stop at the first lost tick.
    contiguous_count = int((series.index == np.arange(len(series))).sum())
    if not contiguous_count:
        raise ConfigError(
            f"{recording.path} lacks the first tick of {trial.id}, so there is nothing to replay. "
            "Give a trial that was recorded from its start, and has at least one tick."
        )
    if not (policy := policy or load_recorded_policy(recording)):
        raise PolicyError(
            f"The policy of {trial.id}, {trial.policy} {trial.policy_sha256[:8]}, is neither "
            f"bundled nor beside the bag as {POLICY_FILE}. Give its file as --policy."
        )
    task = find_task(trial.task)
    controller = task.create_controller(policy, recording.robot, trial.target)
    if missing := [name for name in controller.inputs if name not in series.readings]:
        raise PolicyError(
            f"The policy {policy.name} reads {', '.join(missing)}, which the ticks of {trial.id} "
            "lack. Choose a policy with the inputs of the recorded one."
        )
    pausable_controller = PausableController(
        controller, task.operator_steps if trial.source == "hardware" else ()
    )
    stopped = (
        f"The recording lost tick {contiguous_count}." if contiguous_count < len(series) else None
    )
    phases: list[str] = []
    commands: list[Signals] = []
    for index in range(contiguous_count):
        readings = {name: series.readings[name][index] for name in pausable_controller.inputs}
        step_arguments = series.time_s[index], series.release[index], series.steps_done[index]
        try:
            tick = pausable_controller.step(readings, *(value.item() for value in step_arguments))
        except SeparationError as error:
            if not commands:
                raise
            stopped = f"On tick {index} the controller gave up: {error}"
            break
        phases.append(tick.phase)
        commands.append({name: np.array(values) for name, values in tick.commands.items()})
    stacked = {
        name: np.array([tick_commands[name] for tick_commands in commands]) for name in commands[0]
    }
    return Replay(recorded=series, policy=policy, phases=phases, commands=stacked, stopped=stopped)
