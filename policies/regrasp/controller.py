"""One re-grasp trial as a state machine: open, shift, grip, lift, classify, lower, repeat."""

import itertools
import math
from collections.abc import Generator, Iterator, Mapping

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware import lift
from separation.hardware.regrasp_config import get_regrasp_sections
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import (
    ARM_COMMAND,
    ARM_POSE,
    GEL_SHEAR,
    GRIPPER_COMMAND,
    GRIPPER_JOINTS,
    GRIPPER_TARGET,
    TICK_S,
    Array,
    Signals,
)
from separation.hardware.start_pose import check_start_pose
from separation.policies.regrasp.compatibility import (
    STABLE,
    RegraspSettings,
    check_robot_compatibility,
    compute_closure_m,
)
from separation.policies.runtime.controller import DONE, HOLD, RELEASE, Tick
from separation.policies.runtime.metadata import ACTION
from separation.policies.runtime.policy_file import Policy

ARM_LIMIT_FRACTION = 0.8
"""Fraction of the arm's limits that moves use, so that timing jitter seldom triggers them."""
ARM_TOLERANCE_M = 2e-4
GRIPPER_TOLERANCE_M = 1e-4
SETTLE_TICKS = 3
"""Ticks to wait after the fingers arrive, so that a delayed camera shows the gel at rest."""
TIMEOUT_S = 5.0
MAX_ARM_LAG_S = 0.5

PhaseIterator = Iterator[str]
"""A generator for part of a trial, which sets the commands and yields the phase each tick."""


class RegraspController:
    """Runs one re-grasp trial. Moves advance per tick, so a missed tick causes no jump."""

    inputs: tuple[str, ...] = (ARM_POSE, GRIPPER_JOINTS, GRIPPER_TARGET, GEL_SHEAR)

    def __init__(self, policy: Policy, robot: RobotConfig, target: int | None) -> None:
        self._arm, self._gripper, _ = get_regrasp_sections(robot)
        self._policy, self._settings = policy, RegraspSettings.from_policy(policy)
        check_robot_compatibility(policy, robot)
        self._estimates: Signals = {}
        self._phases = self._run_trial()

    def step(self, readings: Mapping[str, Array], time_s: float, release: bool) -> Tick:
        self._readings, self._time_s, self._release = readings, time_s, release
        phase = next(self._phases, DONE)
        commands = {ARM_COMMAND: self._tool_m, GRIPPER_COMMAND: np.array([self._opening_m])}
        return Tick(phase, commands, self._estimates)

    @property
    def _measured_m(self) -> Array:
        return np.array(self._readings[ARM_POSE][:3], float)

    def _run_trial(self) -> PhaseIterator:
        check_start_pose(self._readings[ARM_POSE], self._arm, self._gripper)
        bar, constraints = self._arm.bar, self._settings.grip_constraints
        self._tool_m, self._opening_m = self._measured_m, float(self._readings[GRIPPER_TARGET][0])
        yield from self._lower_held_bar()
        grip, state = constraints.get_initial_grip(), self._policy.initial_state()
        for regrasp_count in itertools.count():
            yield from self._move_fingers(lift.OPEN, self._gripper.clear_opening_m)
            rest_m = bar.compute_tool_position_m(grip[0])
            # Move horizontally before descending: on a diagonal path a finger would hit the bar.
            above_m = np.array([*rest_m[:2], max(rest_m[2], self._tool_m[2])])
            yield from self._move_tool(lift.SHIFT, above_m)
            yield from self._move_tool(lift.SHIFT, rest_m)
            closure_m = compute_closure_m(constraints, self._gripper, grip[1])
            yield from self._move_fingers(
                lift.GRIP, self._gripper.limits.contact_opening_m - closure_m
            )
            shear_m = yield from self._lift_bar(rest_m)

            inputs = {lift.SHEAR_SAMPLES: shear_m[None], lift.APPLIED_GRIP: grip[None]}
            outputs, state = self._policy.step(inputs, state)
            change = self._policy.meta.action.scale_action(outputs.pop(ACTION)[0])
            self._estimates = {name: values[0] for name, values in outputs.items()}
            yield lift.JUDGE
            if self._settings.should_stop(outputs[STABLE])[0] or regrasp_count == lift.MAX_REGRASPS:
                break
            yield from self._move_tool(lift.LOWER, rest_m, lift.LOWER_S)
            grip = constraints.project_grip(grip + change, bar.reach_m)

        yield HOLD
        while not self._release:
            yield HOLD
        yield from self._move_tool(RELEASE, rest_m, lift.LOWER_S)
        yield from self._move_fingers(RELEASE, self._gripper.clear_opening_m)

    def _lower_held_bar(self) -> PhaseIterator:
        """Lower the bar if it is in the air, which happens after a fault that kept the grip."""
        table_m = self._arm.bar.centre_m[2]
        gripping = self._opening_m < self._gripper.limits.contact_opening_m
        if gripping and 0 < self._tool_m[2] - table_m < 1.1 * lift.LIFT_M:
            down_m = np.array([*self._tool_m[:2], table_m])
            yield from self._move_tool(lift.LOWER, down_m, lift.LOWER_S)

    def _lift_bar(self, rest_m: Array) -> Generator[str, None, Array]:
        """Lift the bar and return the shear samples, aligned with the arm's measured motion."""
        start_s, halfway_m = self._time_s, self._measured_m[2] + lift.LIFT_M / 2
        times_s, heights_m, frames_m = [], [], []
        lag_s = math.inf
        for tick in itertools.count():
            times_s.append(self._time_s - start_s)
            heights_m.append(self._measured_m[2])
            frames_m.append(np.array(self._readings[GEL_SHEAR]))
            if lag_s == math.inf and heights_m[-1] >= halfway_m:
                lag_s = float(np.interp(halfway_m, heights_m[-2:], times_s[-2:])) - lift.LIFT_S / 2
            if lag_s == math.inf and tick * TICK_S > lift.LIFT_S / 2 + MAX_ARM_LAG_S:
                raise DeviceError(
                    f"The arm is over {MAX_ARM_LAG_S:g} s behind the lift trajectory. "
                    "Set its speed slider to 100 %, and remove any obstruction."
                )
            is_trajectory_complete = tick * TICK_S >= lift.LIFT_S
            if is_trajectory_complete and times_s[-1] >= lift.LIFT_S + lag_s - TICK_S / 2:
                break
            height_m = lift.compute_height_command_m(min(tick * TICK_S, lift.LIFT_S - TICK_S))
            self._tool_m = rest_m + np.array([0.0, 0.0, height_m])
            yield lift.LIFT
        nearest = np.abs(np.array(times_s) - lag_s - lift.SAMPLE_TIMES_S[:, None]).argmin(axis=1)
        nearest[0] = 0
        return np.array(frames_m)[nearest]

    def _move_tool(self, phase: str, goal_m: Array, min_duration_s: float = 0.0) -> PhaseIterator:
        """Move along a half-cosine profile to `goal_m`, and wait until the arm arrives."""
        start_m, limits = self._tool_m, self._arm.limits
        half_distance_m = float(np.linalg.norm(goal_m - start_m)) / 2
        duration_s = max(
            min_duration_s,
            math.pi * half_distance_m / (ARM_LIMIT_FRACTION * limits.max_speed_m_s),
            math.pi
            * math.sqrt(half_distance_m / (ARM_LIMIT_FRACTION * limits.max_acceleration_m_s2)),
        )
        tick_count = math.ceil(duration_s / TICK_S - 1e-6)
        for tick in range(1, tick_count + 1):
            self._tool_m = start_m + lift.interpolate_half_cosine(tick / tick_count) * (
                goal_m - start_m
            )
            yield phase
        self._tool_m, start_s = goal_m, self._time_s
        while (error_m := np.linalg.norm(self._measured_m - goal_m)) > ARM_TOLERANCE_M:
            if self._time_s - start_s > TIMEOUT_S:
                raise DeviceError(
                    f"The arm stopped {1000 * error_m:.1f} mm from its goal in the phase {phase}. "
                    "Remove any obstruction, and check arm.bar in the robot file."
                )
            yield phase

    def _move_fingers(self, phase: str, opening_m: float) -> PhaseIterator:
        """Command `opening_m`, and wait until the fingers arrive and the gel settles."""
        stroke_s = abs(opening_m - self._opening_m) / self._gripper.limits.max_speed_m_s
        self._opening_m, start_s = opening_m, self._time_s
        tolerance_m = GRIPPER_TOLERANCE_M + (self._gripper.count_m or 0.0)
        while abs((measured_m := self._readings[GRIPPER_JOINTS][0]) - opening_m) > tolerance_m:
            if self._time_s - start_s > stroke_s + TIMEOUT_S:
                raise DeviceError(
                    f"The gripper stopped at {1000 * measured_m:.1f} mm, with a setpoint of "
                    f"{1000 * opening_m:.1f} mm. Remove any obstruction, and check "
                    "gripper.limits.contact_opening_m in the robot file."
                )
            yield phase
        yield from itertools.repeat(phase, SETTLE_TICKS)
