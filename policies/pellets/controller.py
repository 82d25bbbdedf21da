"""One pellet trial as a state machine: open, close, squeeze, withdraw, separate, hold, release."""

from collections.abc import Mapping

import numpy as np

from separation.core.errors import ConfigError, DeviceError, PolicyError
from separation.hardware.grasp import (
    GRASP_S,
    OPEN,
    SEPARATE,
    SEPARATE_S,
    compute_peak_speed_rad_s,
    sample_grasp_profile,
)
from separation.hardware.robot_config import HandConfig, RobotConfig
from separation.hardware.signals import (
    HAND_COMMAND,
    HAND_JOINTS,
    HAND_TARGET,
    SKIN_TAXELS,
    TICK_S,
    Array,
    Signals,
)
from separation.policies.pellets.compatibility import check_robot_compatibility
from separation.policies.pellets.verdict import COUNT, Thresholds
from separation.policies.runtime.controller import DONE, HOLD, RELEASE, VERDICT, Tick
from separation.policies.runtime.metadata import ACTION, ActionScaling
from separation.policies.runtime.policy_file import Policy

GOAL = "goal"
"""The policy input (1,) that holds the number of pellets to keep."""
ESTIMATED_MAP = "contact_map"
"""The policy output (9, 9) that holds the estimated contact map."""
INPUTS = (HAND_JOINTS, HAND_TARGET, SKIN_TAXELS, GOAL)
OPENING_SPEED_FRACTION = 0.8
"""Fraction of the speed limit used to open, so that timing jitter does not trigger the limit."""
OPEN_TOLERANCE_RAD = 0.005
OPENING_TIMEOUT_S = 10.0


def integrate_action(scaling: ActionScaling, applied_rad: Array, action: Array) -> Array:
    """Return the next joint command: the applied setpoint plus the scaled action."""
    return applied_rad + scaling.scale_action(action)


def step_policy(
    policy: Policy, inputs: Signals, joint_indices: list[int], state: Array
) -> tuple[Array, Signals, Array]:
    """Run `policy` on a batch. Return the joint commands (rad), the estimates and the next state.

    Inputs and commands are in the hand's joint order. `joint_indices` selects the policy's joints;
    the other joints keep their setpoints.
    """
    joint_inputs = {name: inputs[name][:, joint_indices] for name in (HAND_JOINTS, HAND_TARGET)}
    outputs, state = policy.step(inputs | joint_inputs, state)
    command_rad = inputs[HAND_TARGET].copy()
    command_rad[:, joint_indices] = integrate_action(
        policy.meta.action, joint_inputs[HAND_TARGET], outputs.pop(ACTION)
    )
    return command_rad, outputs, state


def compute_time_scale(hand: HandConfig) -> float:
    """Return the factor (1 or more) that slows the grasp profile to within the speed limit."""
    return max(
        compute_peak_speed_rad_s(hand.grasp)
        / (OPENING_SPEED_FRACTION * hand.limits.max_speed_rad_s),
        1.0,
    )


def compute_opening_step_rad(hand: HandConfig) -> float:
    """Return the largest setpoint change per tick while the hand opens."""
    return OPENING_SPEED_FRACTION * hand.limits.max_speed_rad_s * TICK_S


class PelletController:
    """Runs the scripted grasp, then the policy for 5 s, and holds until released."""

    def __init__(self, policy: Policy, robot: RobotConfig, target: int | None) -> None:
        if robot.hand is None:
            raise ConfigError(
                "The pellet task needs a hand. Add a `hand` section to the robot file."
            )
        self._policy, self._hand = policy, robot.hand
        names = self._hand.joint_names
        if missing := [name for name in policy.meta.joint_names if name not in names]:
            raise PolicyError(
                f"The policy {policy.name} needs the joints {', '.join(missing)}, but the robot "
                f"file has {', '.join(names)}. Correct joint_names, or load a policy for this hand."
            )
        self._joint_indices = [names.index(name) for name in policy.meta.joint_names]
        signal_names = [name for name in policy.meta.inputs if name != GOAL]
        self.inputs = tuple(dict.fromkeys([HAND_JOINTS, HAND_TARGET, *signal_names]))
        if SKIN_TAXELS in signal_names and robot.skin is None:
            raise ConfigError(
                f"The policy {policy.name} reads a skin. Add a `skin` section to the robot file."
            )
        check_robot_compatibility(policy, robot)
        self._goal = np.array([target])
        self._thresholds = Thresholds.from_policy(policy.meta, target)
        self._state = policy.initial_state()
        self._phase, self._phase_start_s = OPEN, 0.0
        self._hold_setpoint_rad = np.empty(0)
        self._time_scale = compute_time_scale(self._hand)
        self._opening_step_rad = compute_opening_step_rad(self._hand)

    def step(self, readings: Mapping[str, Array], time_s: float, release: bool) -> Tick:
        applied_rad = readings[HAND_TARGET]
        open_error_rad = np.array(self._hand.grasp.open_rad) - applied_rad
        is_open = np.abs(open_error_rad).max() < OPEN_TOLERANCE_RAD
        # Round to whole ticks, so that timing jitter cannot change a phase's tick count.
        elapsed_s = round((time_s - self._phase_start_s) / TICK_S) * TICK_S + 1e-9

        if self._phase in (OPEN, RELEASE) and not is_open and elapsed_s > OPENING_TIMEOUT_S:
            raise DeviceError(
                f"The hand did not open within {OPENING_TIMEOUT_S:g} s. Remove any "
                "obstruction, and check grasp.open_rad in the robot file."
            )
        if self._phase == OPEN and is_open:
            self._phase, self._phase_start_s, elapsed_s = SEPARATE, time_s, 0.0
        elif self._phase == SEPARATE and elapsed_s >= self._time_scale * GRASP_S + SEPARATE_S:
            # Latch the setpoint. If the command tracked applied_rad, the grip would loosen each
            # time that the torque limit clips it.
            self._phase, self._hold_setpoint_rad = HOLD, applied_rad
            return Tick(HOLD, {HAND_COMMAND: applied_rad}, self._compute_final_estimates(readings))
        elif self._phase == HOLD and release:
            self._phase, self._phase_start_s = RELEASE, time_s
        elif self._phase == RELEASE and is_open:
            self._phase = DONE

        if self._phase == SEPARATE:
            if elapsed_s >= self._time_scale * GRASP_S:
                return self._run_policy(readings)
            profile_time_s = elapsed_s / self._time_scale
            phase, command_rad = sample_grasp_profile(self._hand.grasp, profile_time_s)
            return Tick(phase, {HAND_COMMAND: command_rad})
        if self._phase == HOLD:
            return Tick(HOLD, {HAND_COMMAND: self._hold_setpoint_rad})
        step_fraction = self._opening_step_rad / max(
            np.abs(open_error_rad).max(), self._opening_step_rad
        )
        return Tick(self._phase, {HAND_COMMAND: applied_rad + step_fraction * open_error_rad})

    def _run_policy(self, readings: Mapping[str, Array]) -> Tick:
        batch = {name: readings[name][None] for name in self.inputs} | {GOAL: self._goal[None]}
        command_rad, outputs, self._state = step_policy(
            self._policy, batch, self._joint_indices, self._state
        )
        estimates = {name: values[0] for name, values in outputs.items()}
        return Tick(SEPARATE, {HAND_COMMAND: command_rad[0]}, estimates)

    def _compute_final_estimates(self, readings: Mapping[str, Array]) -> Signals:
        """Run the policy once more, discard its action, and return its estimates and verdict."""
        estimates = self._run_policy(readings).estimates
        confidence = estimates[COUNT][self._goal[0]] if COUNT in estimates else np.nan
        return estimates | {VERDICT: self._thresholds.classify_probabilities(confidence)}
