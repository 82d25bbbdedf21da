"""The World implementation for re-grasp: UR5, gripper and gel, in the robot's base frame."""

import itertools
import math
from typing import Any

import numpy as np

from separation.core.errors import ConfigError
from separation.hardware import signals
from separation.hardware.lift import GRIP, LIFT
from separation.hardware.regrasp_config import get_regrasp_sections
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array, Signals
from separation.sim_bridge.regrasp import ur5
from separation.sim_bridge.regrasp.gel import MARKER_COLS, MARKER_ROWS
from separation.sim_bridge.regrasp.plant import RegraspPlant
from separation.sim_bridge.regrasp.scenes import EVALUATION, draw_layout, find_scene
from separation.sim_bridge.world import World


class RegraspWorld:
    """A simulated UR5 with a gripper, a gel and a body to lift.

    The physics is planar: the tool's offset across the bar is reported, but has no effect.
    """

    def __init__(self, robot: RobotConfig) -> None:
        arm, self._gripper, gel = get_regrasp_sections(robot)
        if (gel.rows, gel.cols) != (MARKER_ROWS, MARKER_COLS):
            raise ConfigError(
                f"The simulated gel has {MARKER_ROWS}×{MARKER_COLS} markers, not "
                f"{gel.rows}×{gel.cols}. Correct gel.rows and gel.cols in the robot file."
            )
        self._bar = arm.bar
        self._direction = arm.bar.direction
        self._yaw_rad = math.atan2(self._direction[1], self._direction[0])
        self._yaw_rad += math.radians(arm.bar.tool_yaw_deg)
        for corner_m in itertools.product(
            *zip(arm.limits.lower_m, arm.limits.upper_m, strict=True)
        ):
            ur5.compute_joint_angles_rad(np.array(corner_m), self._yaw_rad)
        self.plant = RegraspPlant(find_scene(arm.bar.scene), 1)
        self._across_m = np.zeros(3)
        self._opening_m = self._gripper_target_m = self._gripper.clear_opening_m
        self.reset(0, 0)

    @property
    def diverged(self) -> bool:
        return bool(self.plant.diverged[0])

    def prepare_reset(self, seed: int, index: int) -> None:
        """Do nothing, since sampling a layout is fast."""

    def reset(self, seed: int, index: int) -> None:
        self._layout = draw_layout(self.plant.scene, EVALUATION, seed, index)
        self._noise_seed = [EVALUATION, seed, index, 2]
        self._restore_initial_state()
        self._lift_count = 0
        # Disable gripping until the pads open, since an operator puts the body between open pads.
        self._can_grip = False

    def advance(self, dt_s: float) -> None:
        limits = self._gripper.limits
        goal_m = self._gripper_target_m
        if count_m := self._gripper.count_m:
            counts = round((limits.contact_opening_m - goal_m) / count_m)
            goal_m = limits.contact_opening_m - counts * count_m
        step_m = limits.max_speed_m_s * dt_s
        self._opening_m += min(max(goal_m - self._opening_m, -step_m), step_m)
        closure_m = limits.contact_opening_m - self._opening_m
        self._can_grip |= closure_m <= 0
        self.plant.set_grip_force(
            closure_m * self._gripper.stiffness_n_m if self._can_grip else -math.inf
        )
        self.plant.advance(dt_s)

    def read_sensors(self, device: str) -> Signals:
        plant = self.plant
        if device == "gel":
            return {signals.GEL_SHEAR: plant.measure_markers_m(plant.stretch_m, self._rng)[0]}
        if device == "gripper":
            return {signals.GRIPPER_JOINTS: np.array([self._opening_m, plant.force_n[0]])}
        tool_m = self._compute_tool_position_m()
        return {
            signals.ARM_JOINTS: ur5.compute_joint_angles_rad(tool_m, self._yaw_rad),
            signals.ARM_POSE: np.concatenate([tool_m, ur5.compute_tool_quaternion(self._yaw_rad)]),
        }

    def target(self, device: str) -> Array:
        return (
            self._compute_tool_position_m()
            if device == "arm"
            else np.array([self._gripper_target_m])
        )

    def apply_target(self, device: str, target: Array) -> None:
        if device == "gripper":
            self._gripper_target_m = float(target[0])
            return
        offset_m = target - self._bar.centre_m
        along_m, up_m = float(offset_m @ self._direction), offset_m[2]
        self._across_m = target - self._bar.compute_tool_position_m(along_m, up_m)
        self.plant.move_pads(complex(along_m, up_m))

    def enter_phase(self, phase: str) -> None:
        if phase == GRIP and not self._lift_count and not self.diverged:
            # The duration of the first approach depends on the previous trial; undo its effects.
            self._restore_initial_state()
        self._lift_count += phase == LIFT

    def get_true_signals(self) -> Signals:
        return {}

    def get_ground_truth(self) -> dict[str, Any]:
        plant = self.plant
        return {
            "centre_of_mass_m": float(plant.centre_of_mass_m[0]),
            "weight_n": float(plant.weight_n[0]),
            "tilt_rad": float(plant.tilt_rad[0]),
            "lift_m": float(plant.body_m[0].imag),
            "force_n": float(plant.force_n[0]),
        }

    def evaluate_outcome(self, target: int | None) -> dict[str, Any]:
        return {
            "success": bool(self.plant.stable[0]),
            "attempts": max(self._lift_count - 1, 0),
            "excess_force": float(self.plant.excess_force[0]),
        }

    def _restore_initial_state(self) -> None:
        self.plant.reset(np.array([0]), [self._layout])
        self._rng = np.random.default_rng(self._noise_seed)

    def _compute_tool_position_m(self) -> Array:
        pads_m = self.plant.pads_m[0]
        return self._bar.compute_tool_position_m(pads_m.real, pads_m.imag) + self._across_m


def build_world(robot: RobotConfig) -> World:
    return RegraspWorld(robot)
