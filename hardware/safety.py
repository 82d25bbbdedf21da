"""The safety limits, as pure batched functions shared by training and the hardware node.

Each takes a command and the previously applied target, and returns the new target. A non-finite
command leaves the target unchanged. The last axis holds joints or coordinates; any leading axes are
batch axes.
"""

from typing import Self

import numpy as np
from pydantic import model_validator

from separation.core.config import Config, Point, Positive
from separation.hardware.signals import TICK_S, Array

MAX_STEP_TICKS = 3
"""Largest target step that a reading can cause, in ticks of travel at the speed limit."""


class HandLimits(Config):
    lower_rad: tuple[float, ...]
    upper_rad: tuple[float, ...]
    max_speed_rad_s: Positive
    max_torque_nm: Positive
    stiffness_nm_rad: Positive
    """Stiffness of the impedance controller, which converts `max_torque_nm` to a deflection."""

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        _require_below(self.lower_rad, self.upper_rad, "lower_rad", "upper_rad")
        return self

    @property
    def max_step_rad(self) -> float:
        """How far a joint's target may move in one tick."""
        return self.max_speed_rad_s * TICK_S

    @property
    def max_deflection_rad(self) -> float:
        """The difference between target and position at which the torque limit is reached."""
        return self.max_torque_nm / self.stiffness_nm_rad


class ArmLimits(Config):
    lower_m: Point
    """Lower corner of the workspace box, in the controller's base frame."""
    upper_m: Point
    max_speed_m_s: Positive
    max_acceleration_m_s2: Positive

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        _require_below(self.lower_m, self.upper_m, "lower_m", "upper_m")
        return self


class GripperLimits(Config):
    max_opening_m: Positive
    contact_opening_m: Positive
    """The opening at which the pads first touch the object."""
    max_closure_m: Positive
    """How far past first contact the gripper may close."""
    max_speed_m_s: Positive

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        _require_below(
            (self.contact_opening_m,), (self.max_opening_m,), "contact_opening_m", "max_opening_m"
        )
        return self

    @property
    def min_opening_m(self) -> float:
        """The smallest permitted opening."""
        return max(self.contact_opening_m - self.max_closure_m, 0.0)


def limit_hand_command(
    command_rad: Array,
    applied_rad: Array,
    measured_rad: Array,
    elapsed_s: float,
    limits: HandLimits,
) -> Array:
    """Return the target (..., joints), clipped to speed, torque and range in rising priority.

    The torque clip depends on `measured_rad`, which may be wrong, so it can raise the speed only
    to MAX_STEP_TICKS times the limit.
    """
    step_rad = limits.max_speed_rad_s * _clamp_elapsed_s(elapsed_s)
    max_step_rad, deflection_rad = MAX_STEP_TICKS * step_rad, limits.max_deflection_rad
    target = np.clip(command_rad, applied_rad - step_rad, applied_rad + step_rad)
    target = np.clip(target, measured_rad - deflection_rad, measured_rad + deflection_rad)
    target = np.clip(target, applied_rad - max_step_rad, applied_rad + max_step_rad)
    target = np.clip(target, limits.lower_rad, limits.upper_rad)
    return np.where(_is_row_finite(command_rad) & _is_row_finite(measured_rad), target, applied_rad)


def limit_arm_command(
    command_m: Array, applied_m: Array, velocity_m_s: Array, elapsed_s: float, limits: ArmLimits
) -> tuple[Array, Array]:
    """Return the tool target and its velocity, each (..., 3).

    The workspace limit has the highest priority, then speed, then acceleration.
    """
    dt_s = _clamp_elapsed_s(elapsed_s)
    if dt_s == 0:
        return applied_m, velocity_m_s
    # A tool outside the workspace may return within the speed limit, but not move further out.
    lower_m, upper_m = np.minimum(limits.lower_m, applied_m), np.maximum(limits.upper_m, applied_m)
    is_valid = _is_row_finite(command_m)
    goal_m = np.clip(np.where(is_valid, command_m, applied_m), lower_m, upper_m)
    desired_m_s = _clip_norm((goal_m - applied_m) / dt_s, limits.max_speed_m_s)
    # Decelerate before the boundary, so that its clip rarely violates the acceleration limit.
    desired_m_s = np.clip(
        desired_m_s,
        -_compute_max_approach_speed(applied_m - lower_m, limits),
        _compute_max_approach_speed(upper_m - applied_m, limits),
    )
    velocity = velocity_m_s + _clip_norm(
        desired_m_s - velocity_m_s, limits.max_acceleration_m_s2 * dt_s
    )
    velocity = np.where(is_valid, _clip_norm(velocity, limits.max_speed_m_s), 0.0)
    target_m = np.clip(applied_m + velocity * dt_s, lower_m, upper_m)
    return target_m, (target_m - applied_m) / dt_s


def limit_gripper_command(
    command_m: Array, applied_m: Array, elapsed_s: float, limits: GripperLimits
) -> Array:
    """Return the opening (..., 1), clipped to its range and then to the speed limit.

    An opening outside the range therefore returns to it at the speed limit.
    """
    step_m = limits.max_speed_m_s * _clamp_elapsed_s(elapsed_s)
    target = np.clip(command_m, limits.min_opening_m, limits.max_opening_m)
    target = np.clip(target, applied_m - step_m, applied_m + step_m)
    return np.where(_is_row_finite(command_m), target, applied_m)


def _clamp_elapsed_s(elapsed_s: float) -> float:
    """Clamp to [0, TICK_S], so that a pause between commands does not permit a larger step."""
    return min(elapsed_s, TICK_S) if elapsed_s > 0 else 0.0


def _is_row_finite(values: Array) -> Array:
    return np.asarray(np.isfinite(values).all(axis=-1, keepdims=True))


def _clip_norm(vectors: Array, max_norm: float) -> Array:
    return vectors * (
        max_norm / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), max_norm)
    )


def _compute_max_approach_speed(distance_m: Array, limits: ArmLimits) -> Array:
    """Return the highest speed in m/s at which one tick plus full braking fits in `distance_m`."""
    per_tick_m_s = limits.max_acceleration_m_s2 * TICK_S
    return np.sqrt(per_tick_m_s**2 + 2 * limits.max_acceleration_m_s2 * distance_m) - per_tick_m_s


def _require_below(
    lower: tuple[float, ...], upper: tuple[float, ...], lower_key: str, upper_key: str
) -> None:
    if len(lower) != len(upper):
        raise ValueError(f"{lower_key} has {len(lower)} values but {upper_key} has {len(upper)}")
    if not all(low < high for low, high in zip(lower, upper, strict=True)):
        raise ValueError(f"{lower_key} must be below {upper_key}")
