"""Checks that a policy matches the robot file, and that readings are within its training ranges."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from separation.commissioning.findings import Finding, Status
from separation.core.errors import SeparationError
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import (
    GEL_SHEAR,
    HAND_JOINTS,
    HAND_TARGET,
    SKIN_TAXELS,
    Array,
    Signals,
)
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.trials.policy_selection import load_policy_for_robot, reject_ground_truth_policy

RANGE_TOLERANCE = 0.05
"""Fraction of a training range's width by which a value may lie outside that range."""


def check_policy(
    robot: RobotConfig, config_directory: Path, name: str | None, signals: Signals
) -> Iterator[Finding]:
    """Yield findings for the policy `name`. `signals` has each sensed signal as (readings, ...)."""
    try:
        policy = load_policy_for_robot(robot, config_directory, name, real=True)
        reject_ground_truth_policy(policy)
        find_task(robot.task).create_controller(
            policy, robot, next(iter(policy.meta.targets), None)
        )
    except SeparationError as error:
        yield Finding("problem", "policy", str(error))
        return
    yield Finding("ok", "policy", f"{policy.name} fits the robot file.")
    range_findings = list(
        _check_ranges(policy, robot, {s: np.median(v, axis=0) for s, v in signals.items()})
    )
    yield from range_findings
    if signals and not range_findings:
        yield Finding("ok", "policy", "The readings lie within what it saw in training.")


def _check_ranges(policy: Policy, robot: RobotConfig, medians: Signals) -> Iterator[Finding]:
    def check_range(
        source: str, values: Array | None, labels: list[str], unit: str, status: Status, remedy: str
    ) -> Iterator[Finding]:
        if values is None or source not in policy.meta.ranges:
            return
        # For an input that stacks several time samples, use the union of their ranges.
        low, high = (np.reshape(bounds, (-1, values.size)) for bounds in policy.meta.ranges[source])
        low, high, flat = low.min(axis=0), high.max(axis=0), values.ravel()
        excess = np.maximum(low - flat, flat - high) - RANGE_TOLERANCE * (high - low)
        if excess[worst := excess.argmax()] > 0:
            yield Finding(
                status,
                "policy",
                f"{labels[worst]} is {flat[worst]:.3g} {unit}, outside the {low[worst]:.3g} to "
                f"{high[worst]:.3g} {unit} that {policy.name} saw in training. {remedy}.",
            )

    if robot.hand:
        names = policy.meta.joint_names
        order = [robot.hand.joint_names.index(name) for name in names]
        yield from check_range(
            HAND_TARGET,
            np.array(robot.hand.grasp.squeeze_rad)[order],
            [f"The squeeze of {name}" for name in names],
            "rad",
            "problem",
            "Restore hand.grasp, or train with this grasp",
        )
        yield from check_range(
            HAND_JOINTS,
            medians[HAND_JOINTS][order] if HAND_JOINTS in medians else None,
            [f"Joint {name}" for name in names],
            "rad",
            "warning",
            "If the hand is at its grasp now, check that joint's zero, sign and unit",
        )
    input_names = dict(find_task(robot.task).policy_input_names)
    for name, signal, unit in (("skin", SKIN_TAXELS, "N"), ("gel", GEL_SHEAR, "m")):
        source = input_names.get(signal, signal)
        if (values := medians.get(signal)) is not None:
            labels = [
                f"The {name} at row {index[0]}, column {index[1]}"
                for index in np.ndindex(values.shape)
            ]
            remedy = f"Clear the {name} and calibrate it, or train for this sensor"
            yield from check_range(source, values, labels, unit, "problem", remedy)
