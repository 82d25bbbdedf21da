"""Inverse kinematics of the pinch (pads parallel, one part apart), open and squeeze poses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from mujoco import minimize

from separation.core.errors import ConfigError
from separation.hardware.grasp import GraspPoses
from separation.hardware.hand_model import HandModel
from separation.hardware.safety import HandLimits
from separation.hardware.signals import Array
from separation.sim_bridge.pellets.fingers import PAD_NORMAL_SIGNS, Fingers

GRIP_N = 1.5
OPENING_M = 0.007
"""Distance of each pad at the open pose from its position at the pinch pose."""
MARGIN_RAD = 0.12
"""Minimum distance of each joint from its limits at the pinch, so that a policy can move it."""
MAX_TILT_DEG, MAX_GAP_ERROR_M, MAX_OFFSET_M = 0.5, 0.0001, 0.002
START_POSE_COUNT = 24
_ANGLE_WEIGHT_M = 0.02
"""Converts the angle between the pads to the approximate position error at their edges."""


@dataclass(frozen=True)
class Pinch:
    """Pose of the thumb's pad in the frame of the forefinger's pad."""

    offset_m: Array
    """Offset between the face centres: across the finger, along the normal, along the finger."""
    axes: Array

    @classmethod
    def from_motor_angles(cls, fingers: Fingers, motors_rad: Array) -> Self:
        centres_m, axes = fingers.compute_pad_poses(motors_rad)
        return cls(axes[0].T @ (centres_m[1] - centres_m[0]), axes[0].T @ axes[1])

    @property
    def tilt_deg(self) -> float:
        return float(np.degrees(np.arccos(np.clip(self.axes[1, 1], -1, 1))))

    @property
    def twist_deg(self) -> float:
        """Rotation about the pad normal. At 0 both fingertips point the same way."""
        return float(np.degrees(np.arctan2(self.axes[0, 2], self.axes[2, 2])))

    def compute_error(self, gap_m: float) -> float:
        """Return the largest of the tilt, gap and offset errors, each divided by its tolerance."""
        return max(
            self.tilt_deg / MAX_TILT_DEG,
            abs(self.offset_m[1] - gap_m) / MAX_GAP_ERROR_M,
            float(np.linalg.norm(self.offset_m[::2])) / MAX_OFFSET_M,
        )

    def __str__(self) -> str:
        return (
            f"{self.tilt_deg:.1f}° from parallel, {1e3 * self.offset_m[1]:.1f} mm apart and "
            f"{1e3 * np.linalg.norm(self.offset_m[::2]):.1f} mm off centre"
        )


def find_grasp(
    fingers: Fingers, model: HandModel, limits: HandLimits, gap_m: float, initial_rad: Array | None
) -> GraspPoses:
    """Return the grasp poses for a part of thickness `gap_m`, in the order of fingers.joint_names.

    With `initial_rad` the pinch is searched locally from that pose, and otherwise globally.
    """
    lower_rad, upper_rad = np.array(limits.lower_rad), np.array(limits.upper_rad)
    for index, motor in enumerate(fingers.motors):
        low, high = motor.range_rad or (-np.inf, np.inf)
        lower_rad[index], upper_rad[index] = max(lower_rad[index], low), min(upper_rad[index], high)
        if upper_rad[index] - lower_rad[index] <= 2 * MARGIN_RAD:
            raise ConfigError(
                f"The model and hand.limits leave {motor.name} under {2 * MARGIN_RAD:g} rad to "
                "move in. Widen its range, or leave it out of hand.joint_names."
            )
    pinch_rad = _search_pinch_pose(
        fingers, lower_rad + MARGIN_RAD, upper_rad - MARGIN_RAD, gap_m, initial_rad
    )

    moment_arms_m = _compute_moment_arms_m(fingers, pinch_rad)
    squared_norm_m2 = np.bincount(fingers.on_thumb, moment_arms_m**2)[fingers.on_thumb.astype(int)]
    open_rad = pinch_rad - OPENING_M * moment_arms_m / np.maximum(squared_norm_m2, 1e-12)
    open_rad = open_rad.clip(lower_rad + 1e-4, upper_rad - 1e-4)
    if Pinch.from_motor_angles(fingers, open_rad).offset_m[1] < gap_m + OPENING_M / 2:
        raise ConfigError(
            "The pads can be parallel, but no joint can open them from there. Check each pad's "
            "normal, and name the joints that bend the fingers."
        )
    torques_nm = GRIP_N * moment_arms_m
    if (peak_nm := np.abs(torques_nm).max()) > limits.max_torque_nm:
        raise ConfigError(
            f"A grip of {GRIP_N:g} N takes {peak_nm:.2f} Nm, but hand.limits.max_torque_nm is "
            f"{limits.max_torque_nm:g}. Raise it, if the hand allows."
        )
    squeeze_rad = pinch_rad + torques_nm / limits.stiffness_nm_rad
    squeeze_rad += torques_nm / model.parasitic_stiffness_nm_rad
    squeeze_rad = squeeze_rad.clip(lower_rad + 1e-4, upper_rad - 1e-4)
    opened, pinched, squeezed = (np.round([open_rad, pinch_rad, squeeze_rad], 4) + 0.0).tolist()
    return GraspPoses(
        open_rad=opened, pinch_rad=pinched, squeeze_rad=squeezed, gap_m=round(gap_m, 6)
    )


def _search_pinch_pose(
    fingers: Fingers, lower_rad: Array, upper_rad: Array, gap_m: float, initial_rad: Array | None
) -> Array:
    middle_rad, span_rad = (lower_rad + upper_rad) / 2, upper_rad - lower_rad

    def compute_misfit_mm(motors_rad: Array) -> Array:
        pinch = Pinch.from_motor_angles(fingers, motors_rad)
        # Lateral offsets have a lower weight, since planar fingers cannot always align their pads.
        offset_m = (pinch.offset_m - [0, gap_m, 0]) * [0.3, 1, 0.3]
        return 1e3 * np.concatenate([offset_m, _ANGLE_WEIGHT_M * (pinch.axes[:, 1] - [0, 1, 0])])

    def compute_posture_residual(motors_rad: Array) -> Array:
        twist = Pinch.from_motor_angles(fingers, motors_rad).axes[:, 2] - [0, 0, 1]
        return np.concatenate([(motors_rad - middle_rad) / span_rad, twist])

    def solve_pose(start_rad: Array, regularise: bool) -> Array:
        """Fit the pinch; with `regularise`, first move towards mid-range joints and no twist."""
        motors_rad = start_rad.clip(lower_rad, upper_rad)
        if regularise:
            motors_rad = _solve_least_squares(
                lambda q: np.append(compute_misfit_mm(q), compute_posture_residual(q)),
                motors_rad,
                lower_rad,
                upper_rad,
            )
        anchor_rad = motors_rad
        return _solve_least_squares(
            lambda q: np.append(compute_misfit_mm(q), 0.1 * (q - anchor_rad)),
            anchor_rad,
            lower_rad,
            upper_rad,
        )

    def compute_error(motors_rad: Array) -> float:
        return Pinch.from_motor_angles(fingers, motors_rad).compute_error(gap_m)

    if (
        initial_rad is not None
        and compute_error(nearby_rad := solve_pose(initial_rad, regularise=False)) <= 1
    ):
        return nearby_rad
    fractions = np.random.default_rng(0).random((START_POSE_COUNT, len(span_rad)))
    poses = [
        solve_pose(start_rad, True)
        for start_rad in (middle_rad, *(lower_rad + fractions * span_rad))
    ]
    if valid_poses := [pose for pose in poses if compute_error(pose) <= 1]:
        # Reject a pose far from initial_rad, which may be infeasible on the real hand.
        if initial_rad is not None:
            raise ConfigError(
                f"The pads can face each other {1e3 * gap_m:.3g} mm apart, but not near "
                "hand.grasp.pinch_rad. Give another, or delete hand.grasp to search every pose."
            )
        return min(
            valid_poses,
            key=lambda pose: round(float(np.square(compute_posture_residual(pose)).sum()), 3),
        )
    best = Pinch.from_motor_angles(
        fingers, min(poses, key=lambda pose: np.square(compute_misfit_mm(pose)).sum())
    )
    raise ConfigError(
        f"The pads cannot face each other {1e3 * gap_m:.3g} mm apart: at best they are {best}. "
        "Check each pad's frame, centre_m and normal, and the joints' names and limits."
    )


def _solve_least_squares(
    residual: Callable[[Array], Array], start_rad: Array, lower_rad: Array, upper_rad: Array
) -> Array:
    return minimize.least_squares(
        start_rad,
        lambda columns: np.column_stack([residual(column) for column in columns.T]),
        [lower_rad, upper_rad],
        xtol=1e-5,
        max_iter=30,
        verbose=0,
    )[0]


def _compute_moment_arms_m(fingers: Fingers, motors_rad: Array) -> Array:
    """Return, for each joint, its pad's displacement towards the other pad per radian."""
    step_rad, (centres_m, axes) = 1e-6, fingers.compute_pad_poses(motors_rad)
    normals = PAD_NORMAL_SIGNS[:, None] * axes[:, :, 1]
    displaced_m = [
        fingers.compute_pad_poses(motors_rad + step)[0]
        for step in step_rad * np.eye(len(motors_rad))
    ]
    return ((displaced_m - centres_m) * normals).sum(axis=(1, 2)) / step_rad
