"""The Python API: recorded trials as arrays, policies one step at a time, and tasks.

None of it needs ROS or torch.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from separation.core.config import expand_user_path
from separation.core.errors import ConfigError, PolicyError, SeparationError
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array, Signals
from separation.policies.runtime.metadata import ACTION
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.trials.reading import Recording, open_bag
from separation.trials.record import Trial
from separation.trials.series import Series, read_series
from separation.trials.storage import find_bags
from separation.trials.table import build_trial_row

if TYPE_CHECKING:
    import gymnasium

__all__ = [
    "RecordedTrial",
    "RunningPolicy",
    "SeparationError",
    "Series",
    "Step",
    "Trial",
    "load_policy",
    "load_table",
    "load_trials",
    "make_task",
]


class RecordedTrial:
    """One recorded trial. Its messages are read from the bag on first access."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.bag: Path = recording.path
        self.record: Trial = recording.trial
        """The content of trial.json: task, target, outcome, fault and so on."""
        self.complete: bool = recording.complete

    def __repr__(self) -> str:
        return f"RecordedTrial({self.record.id!r}, success={self.record.success})"

    @property
    def robot(self) -> RobotConfig:
        return self._recording.robot

    @cached_property
    def ticks(self) -> Series:
        """The controller's readings, commands and estimates, with one row per 20 Hz tick."""
        return read_series(self._recording)

    def signal(self, topic: str) -> tuple[Array, Array]:
        """Return the timestamps (n,) in ns and the values (n, ...) of every message on `topic`."""
        if topic not in (shapes := self.robot.get_signal_shapes()):
            raise ConfigError(f"There is no signal {topic!r}. Choose one of: {', '.join(shapes)}.")
        messages = list(self._recording.iter_messages([topic]))
        values = np.array([message.value for message in messages]).reshape(-1, *shapes[topic])
        return np.array([message.time_ns for message in messages], np.int64), values


def load_trials(folder: str | Path) -> list[RecordedTrial]:
    """Return every trial at or below `folder`. A bag that cannot be read gives a warning."""
    trials: list[RecordedTrial] = []
    errors = []
    for bag in find_bags(expand_user_path(folder)):
        try:
            trials += map(RecordedTrial, open_bag(bag))
        except SeparationError as error:
            errors.append(error)
    if not trials:
        raise errors[0]
    for bag_error in errors:
        warnings.warn(str(bag_error), stacklevel=2)
    return trials


def load_table(folder: str | Path) -> dict[str, Array]:
    """Return one array per field, with one row per trial, as input for `pandas.DataFrame`.

    A missing number is NaN, so `success` is 1, 0, or NaN for a trial without an outcome.
    Missing text is empty.
    """
    rows = [
        build_trial_row(trial.bag, trial.record, trial.complete) for trial in load_trials(folder)
    ]
    table = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        if name in ("condition", "fault", "verdict") or any(isinstance(v, str) for v in values):
            table[name] = np.array([value or "" for value in values], str)
        else:
            table[name] = np.array(values, bool if name == "complete" else float)
    return table


@dataclass(frozen=True)
class Step:
    action: Array
    """The normalised action in [-1, 1], as input for the task's environment."""
    change: Array
    """The action in SI units: the change of each joint setpoint, or of grip position and force."""
    estimates: Signals


class RunningPolicy:
    """A policy with the recurrent state of one episode. It applies no safety limits."""

    def __init__(self, policy: Policy) -> None:
        self.file = policy
        """The policy file, with its metadata (`meta`) and a batched `step`."""
        self.inputs: dict[str, tuple[int, ...]] = dict(policy.meta.inputs)
        self.reset()

    def reset(self) -> None:
        """Reset the recurrent state for a new episode."""
        self._state = self.file.initial_state()

    def step(self, readings: Mapping[str, ArrayLike]) -> Step:
        """Run one step on a raw SI reading for each key of `inputs`. Other keys are ignored."""
        batch = {}
        for name, shape in self.inputs.items():
            values = np.array(readings.get(name, ()), np.float32, ndmin=1)
            if values.shape != shape or not np.isfinite(values).all():
                problem = (
                    f"has the shape {values.shape}" if values.shape != shape else "is not finite"
                )
                raise PolicyError(
                    f"{name} {problem if name in readings else 'is missing'}. "
                    f"Give the policy {self.file.name} finite numbers in the shape {shape}."
                )
            batch[name] = values[None]
        outputs, self._state = self.file.step(batch, self._state)
        scaling, action = self.file.meta.action, outputs.pop(ACTION)[0]
        estimates = {name: values[0] for name, values in outputs.items()}
        return Step(np.clip(action, *scaling.clip), scaling.scale_action(action), estimates)


def load_policy(name_or_path: str | Path) -> RunningPolicy:
    """Load a bundled policy or an .onnx file, and check it against its stored reference output."""
    return RunningPolicy(Policy(name_or_path))


def make_task(name: str, **options: Any) -> "gymnasium.Env[Any, Array]":
    """Return a task as a Gymnasium environment. `options` go to its constructor."""
    return find_task(name).make_environment(**options)
