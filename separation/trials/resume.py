"""Resuming a protocol: find which of its trials the output directory does not contain yet."""

import fcntl
import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from separation.core.config import Range
from separation.core.errors import ConfigError
from separation.core.files import translate_write_errors
from separation.hardware.robot_config import RobotConfig
from separation.trials.record import Source, Trial, load_trial
from separation.trials.run_config import ROBOT_FILE, RunConfig, TrialSpec
from separation.trials.storage import find_trial_directories

MAX_LISTED_KEYS = 5


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The settings common to all trials of one protocol, across runs.

    The conditions and repeat counts are excluded, so they may change between runs.
    """

    policy_sha256: str
    source: Source
    seed: int | None
    """None on hardware, where no seed affects a trial."""
    plant: str | None
    robot: RobotConfig
    """Excluded from the id, so that a changed robot raises an error instead of restarting."""
    profile_ranges: dict[str, Range] = field(default_factory=dict)

    def compute_id(self) -> str:
        fields = (
            self.policy_sha256,
            self.source,
            self.seed,
            self.plant,
            *sorted(self.profile_ranges.items()),
        )
        return hashlib.sha256(repr(fields).encode()).hexdigest()[:16]


def lock_experiment(experiment: Experiment, output_directory: Path) -> None:
    """Hold a lock until this process exits. Raises `ConfigError` if another process holds it."""
    path = output_directory / f".protocol-{experiment.compute_id()}.lock"
    with translate_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise ConfigError(
                f"Another run is executing a protocol with this policy in {output_directory}. "
                "Wait for it to end, or give another --out directory."
            ) from None


def find_remaining_trials(
    schedule: list[TrialSpec], experiment: Experiment, output_directory: Path
) -> list[TrialSpec]:
    """Return the entries of `schedule` beyond each condition's recorded trials.

    A trial that a fault ended stays counted, so it is not run again. The entries get unused
    indices, so no simulated scene is repeated. Raises `ConfigError` if the robot has changed.
    """
    recorded = list(_find_recorded_trials(experiment, output_directory))
    if run_configs := [run_config for _, run_config in recorded if run_config]:
        _check_same_robot(experiment, run_configs[-1], output_directory)
    trials = {trial.id: trial for trial, _ in recorded}.values()  # A copied trial counts once.
    recorded_counts = Counter((trial.condition, trial.target) for trial in trials)
    used_indices = {trial.index for trial in trials}
    free_indices = (index for index in itertools.count() if index not in used_indices)
    remaining = []
    for entry in schedule:
        recorded_counts[entry.condition, entry.target] -= 1
        if recorded_counts[entry.condition, entry.target] < 0:
            remaining.append(entry.model_copy(update={"index": next(free_indices)}))
    return remaining


def _find_recorded_trials(
    experiment: Experiment, output_directory: Path
) -> Iterator[tuple[Trial, RunConfig | None]]:
    """Yield each recorded trial of `experiment`, with its run's config if that is readable.

    Matches by fields, because release 0.1.0 stored an id that depended on the repeat counts.
    """
    load_run_config = cache(_load_run_config)
    expected = (experiment.policy_sha256, experiment.source, experiment.seed)
    for bag in find_trial_directories(output_directory):
        with suppress(ConfigError):
            trial = load_trial(bag)
            if trial.protocol and (trial.policy_sha256, trial.source, trial.seed) == expected:
                run_config = load_run_config(bag.parent)
                if run_config is None or (
                    run_config.plant == experiment.plant
                    and run_config.profile_ranges == experiment.profile_ranges
                ):
                    yield trial, run_config


def _load_run_config(run_directory: Path) -> RunConfig | None:
    with suppress(OSError, ValueError):
        return RunConfig.from_directory(run_directory).model_copy(
            update={"run_directory": run_directory}
        )
    return None


def _check_same_robot(experiment: Experiment, previous: RunConfig, output_directory: Path) -> None:
    before, after = (
        _get_robot_settings(robot, previous.simulated)
        for robot in (previous.robot, experiment.robot)
    )
    if changed := [key for key in before | after if before.get(key) != after.get(key)]:
        raise ConfigError(
            f"The protocol in {output_directory} was run on a robot that differs in "
            f"{', '.join(changed[:MAX_LISTED_KEYS])}. Restore the values of "
            f"{previous.run_directory / ROBOT_FILE}, or give another --out directory."
        )


def _get_robot_settings(robot: RobotConfig, simulated: bool) -> dict[str, Any]:
    """Return the robot's settings by dotted key, without file paths and calibrations."""
    unused_key = "driver" if simulated else "calibration"
    return dict(
        _flatten_settings(robot.model_dump(mode="json"), {"policy", "file", "mesh", unused_key})
    )


def _flatten_settings(
    settings: dict[str, Any], excluded_keys: set[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if key in excluded_keys:
            continue
        if isinstance(value, dict):
            yield from _flatten_settings(value, excluded_keys, f"{prefix}{key}.")
        else:
            yield prefix + key, value
