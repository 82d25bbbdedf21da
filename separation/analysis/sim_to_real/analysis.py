"""The sim-to-real gap of one robot and policy, and a training command that covers it."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np

from separation.analysis.report.spec import load_sim_to_real_spec
from separation.analysis.sim_to_real.comparison import compare_features
from separation.analysis.sim_to_real.measures import Finding
from separation.core.errors import DeviceError
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import HAND_JOINTS, HAND_TARGET, Signals, is_finite
from separation.policies.progress import create_progress_bar
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.sim_bridge.fault_injection import inject_fault
from separation.trials.offline import simulate_ticks
from separation.trials.series import Series

REFERENCE_SEED = 1_000_003
"""An unusual seed, so that the simulated reference does not reuse an emulated trial's scene."""
MIN_RELIABLE_TRIALS = 6
"""With fewer trials, the variance between grasps can hide a halved skin gain."""


@dataclass(frozen=True)
class TrialFeatures:
    """The statistics of one recorded or simulated trial that `analyse_gap` compares."""

    features: Signals
    outside_training: dict[str, float]
    """By topic, the fraction of the policy's input values outside the ranges seen in training."""

    @classmethod
    def from_series(cls, series: Series, robot: RobotConfig, policy: Policy) -> Self:
        features = load_sim_to_real_spec(robot.task).extract_features(series, robot)
        return cls(
            {
                name: np.asarray(value, float)
                for name, value in features.items()
                if is_finite(value)
            },
            _compute_out_of_range_fractions(series, robot, policy),
        )


def simulate_trials(
    robot: RobotConfig,
    policy: Policy,
    targets: Sequence[int | None],
    count: int,
    seed: int = REFERENCE_SEED,
    fault: str | None = None,
) -> Iterator[TrialFeatures]:
    """Yield the features of `count` simulated trials, cycling through `targets`."""
    world = inject_fault(find_task(robot.task).create_world(robot), fault)
    with create_progress_bar(f"Simulating {policy.name}", count, transient=True) as progress_bar:
        for index, target in zip(range(count), itertools.cycle(targets)):
            ticks: list[dict[str, Any]] = []
            with suppress(DeviceError):  # Keep the ticks before a fault, as a recording does.
                ticks.extend(simulate_ticks(world, robot, policy, target, seed, index))
            progress_bar.update()
            yield TrialFeatures.from_series(Series.from_ticks(ticks), robot, policy)


def analyse_gap(
    recorded: Sequence[TrialFeatures],
    simulated: Sequence[TrialFeatures],
    robot: RobotConfig,
    policy: Policy,
) -> dict[str, Any]:
    """Return the ranked findings and the retraining command, as an item of the JSON key `gaps`."""
    findings = compare_features(
        [t.features for t in recorded], [t.features for t in simulated], robot, policy.meta.recipe
    )
    topics = dict.fromkeys(topic for trial in recorded for topic in trial.outside_training)
    note = None
    if not findings:
        note = "No trial ran far enough to measure anything. Record trials that reach phase hold."
    elif sum(bool(trial.features) for trial in recorded) < MIN_RELIABLE_TRIALS:
        note = f"With fewer than {MIN_RELIABLE_TRIALS} trials, chance can hide a large difference."
    return {
        "simulations": len(simulated),
        "alarms": sum(finding.alarm for finding in findings),
        "findings": [asdict(finding) for finding in findings],
        "outside_training": {
            topic: {
                "recorded": _average_out_of_range(recorded, topic),
                "simulated": _average_out_of_range(simulated, topic),
            }
            for topic in topics
        },
        "retrain": _build_training_commands(findings, policy),
        "note": note,
    }


def _build_training_commands(findings: Sequence[Finding], policy: Policy) -> list[str]:
    """Return one `separation train` command with all the overrides, or none if there are none."""
    options = {
        path: f"{low:g} {high:g}"
        for finding in findings
        for path, (low, high) in finding.overrides.items()
    }
    if not options:
        return []
    task, recipe = policy.meta.task, policy.meta.recipe
    for name in load_sim_to_real_spec(task).hardware_options:
        value = recipe.get(name)
        values = (
            {f"{name}.{k}": v for k, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
        options |= {path: shlex.quote(str(v)) for path, v in values.items() if v is not None}
    recipe_name = recipe["name"] if recipe.get("name") in find_task(task).load_recipes() else task
    arguments = " ".join(f"--{path.replace('_', '-')} {text}" for path, text in options.items())
    return [f"separation train {recipe_name} {arguments}"]


def _compute_out_of_range_fractions(
    series: Series, robot: RobotConfig, policy: Policy
) -> dict[str, float]:
    """Return `TrialFeatures.outside_training`, over the ticks on which each input is read."""
    fractions, spec = {}, load_sim_to_real_spec(robot.task)
    for name, bounds in policy.meta.ranges.items():
        topic, phase = spec.find_input_source(name) or ("", "")
        if topic not in series.readings or not (in_phase := series.phase == phase).any():
            continue
        values = series.readings[topic][in_phase].reshape(in_phase.sum(), -1)
        if robot.hand and topic in (HAND_JOINTS, HAND_TARGET):
            values = values[:, list(map(robot.hand.joint_names.index, policy.meta.joint_names))]
        lower, upper = np.reshape(bounds, (2, -1, values.shape[1]))
        is_outside = (values < lower.min(axis=0)) | (values > upper.max(axis=0))
        fractions[topic] = float(is_outside.mean())
    return fractions


def _average_out_of_range(trials: Sequence[TrialFeatures], topic: str) -> float | None:
    fractions = [t.outside_training[topic] for t in trials if topic in t.outside_training]
    return fmean(fractions) if fractions else None
