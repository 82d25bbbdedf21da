"""Vectorised re-grasp environment, in which one step is one lift attempt."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from separation.core.config import Config, Positive, Range
from separation.hardware.lift import (
    ATTEMPT_S,
    JUDGE_S,
    LIFT_M,
    LIFT_S,
    MAX_REGRASPS,
    SAMPLE_TIMES_S,
    GripConstraints,
    compute_height_command_m,
)
from separation.hardware.regrasp_config import get_regrasp_sections
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import TICK_S, Array
from separation.sim_bridge.regrasp.plant import SERVO_LAG_S, TIMESTEP_S, RegraspPlant
from separation.sim_bridge.regrasp.scenes import Scene, draw_layout, find_scene

LOCATION_STEP_M = 0.102
FORCE_STEP = 0.5
"""Maximum force change per re-grasp, as a fraction of the force range: the paper's 0.125 N."""
TILT_SCALE_RAD = 0.091
GEL_DELAY_S = (-TICK_S / 2, 0.06 + TICK_S / 2)
"""Latency of the gel relative to the arm's pose, sampled per lift: 0 to 60 ms ± half a tick."""
FRAME_S = 0.04
"""Camera frame period. Each gel sample is up to this much older than GEL_DELAY_S implies."""
MISSED_TICK_PROBABILITY = 0.1
"""Probability per lift that the controller misses one tick, which delays the arm."""
SETTLE_S = 0.1
_OPEN_N = -1e3
_EVALUATION_TICK = round((LIFT_S + JUDGE_S) / TICK_S)
_HEIGHTS_M = np.array(
    [compute_height_command_m(i * TICK_S) for i in range(round(ATTEMPT_S / TICK_S) + 2)]
)


class RegraspEnvConfig(Config):
    """The scene and the constraints on a policy's grips. Stored in the policy's metadata."""

    scene: str
    law: GripConstraints
    location_step_m: Positive = LOCATION_STEP_M
    marker_gain: Range = Scene.marker_gain
    marker_noise_m: Range = Scene.marker_noise_m
    gel_delay_s: Range = GEL_DELAY_S

    @classmethod
    def from_robot(
        cls, robot: RobotConfig, location_step_m: float = LOCATION_STEP_M, **ranges: Range
    ) -> Self:
        arm, gripper, _ = get_regrasp_sections(robot)
        scene = find_scene(arm.bar.scene)
        force_range_n = scene.matched_force_n
        if gripper.count_m and (count_n := gripper.count_force_n):
            counts = gripper.limits.max_closure_m // gripper.count_m
            force_range_n = (count_n, max(counts, 1) * count_n)
        constraints = GripConstraints(
            force_range_n=force_range_n,
            count_force_n=gripper.count_force_n,
            force_tolerance=scene.force_gain[1] - 1,
        )
        fields = {"scene": arm.bar.scene, "law": constraints, "location_step_m": location_step_m}
        return cls.parse(fields | ranges, "The re-grasp task")

    @property
    def max_grip_change(self) -> Array:
        """Maximum change per re-grasp of the grip's position in m and of its force in N."""
        low_n, high_n = self.law.force_range_n
        return np.array([self.location_step_m, FORCE_STEP * (high_n - low_n)])


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """Result of one lift in each environment. Only `shear_m` and `grip` are observable."""

    shear_m: Array
    grip: Array
    regrasps: Array
    """Number of earlier attempts in the episode."""
    stable: Array
    tilt_rad: Array
    lift_m: Array
    excess_force: Array
    force_n: Array
    min_force_n: Array
    weight_n: Array
    centre_of_mass_m: Array
    """Position of the centre of mass, measured after the body is back on the table."""
    diverged: Array

    @property
    def is_last(self) -> Array:
        """Whether the episode is truncated, by MAX_REGRASPS or by divergence."""
        return (self.regrasps >= MAX_REGRASPS) | self.diverged

    def compute_reward(self, alpha: float) -> Array:
        """Return the paper's reward (equation 1). `alpha` scales the reward of a stable grasp."""
        penalty = np.maximum(np.abs(self.tilt_rad) / TILT_SCALE_RAD, 1 - self.lift_m / LIFT_M)
        return np.where(self.stable, alpha * (1 - self.excess_force), -np.minimum(penalty, 1))


class RegraspVectorEnv:
    """Vectorised re-grasp environment. Episode i is determined by (split, seed, i)."""

    def __init__(
        self,
        config: RegraspEnvConfig,
        num_envs: int,
        split: int,
        seed: int,
        timestep_s: float = TIMESTEP_S,
        first_episode: int = 0,
    ) -> None:
        markers = config.model_dump(include={"marker_gain", "marker_noise_m"})
        self.plant = RegraspPlant(
            replace(find_scene(config.scene), **markers), num_envs, timestep_s
        )
        self._gel_delay_s = config.gel_delay_s
        self.grip_constraints, self.num_envs = config.law, num_envs
        self._split, self._seed = split, seed
        self._rng = np.random.default_rng([split, seed, first_episode, 1])
        self.next_episode_index = first_episode
        self.episode_indices, self.regrasps = np.zeros(num_envs, int), np.zeros(num_envs, int)
        self.grip = np.zeros((num_envs, 2))
        """(position in m, force in N) of the next attempt."""
        self.reset_envs(np.ones(num_envs, bool))

    def reset_envs(self, env_mask: Array) -> None:
        """Start the next episodes of the split in the environments that `env_mask` selects."""
        ids = np.flatnonzero(env_mask)
        if not len(ids):
            return
        self.episode_indices[ids] = self.next_episode_index + np.arange(len(ids))
        self.next_episode_index += len(ids)
        self._reset_plant(ids)
        self.grip[ids], self.regrasps[ids] = self.grip_constraints.get_initial_grip(), 0

    def copy_episode(self, index: int, other: "RegraspVectorEnv", source_index: int) -> None:
        """Continue in environment `index` an episode of `other` (same split and seed)."""
        self.episode_indices[index] = other.episode_indices[source_index]
        self._reset_plant(np.array([index]))
        self.plant.copy_state(index, other.plant, source_index)
        self.grip[index], self.regrasps[index] = (
            other.grip[source_index],
            other.regrasps[source_index],
        )

    def shift_grips(self, change: Array) -> None:
        """Add `change` (m, N) to each grip, and project the result onto the feasible grips."""
        self.grip = self.grip_constraints.project_grip(self.grip + change, self.plant.scene.reach_m)
        self.regrasps += 1

    def run_attempt(self) -> Attempt:
        """Simulate grip, lift, lowering and release in every environment."""
        plant, dt_s = self.plant, self.plant.timestep_s
        location_m = self.grip[:, 0]
        plant.advance(SETTLE_S)
        plant.set_pad_positions(location_m)
        plant.set_grip_force(self.grip[:, 1])
        history = [plant.stretch_m]
        missed_tick = self._rng.uniform(
            1, _EVALUATION_TICK / MISSED_TICK_PROBABILITY, self.num_envs
        )
        for tick in range(_EVALUATION_TICK):
            plant.move_pads(location_m + 1j * _HEIGHTS_M[tick - (tick > missed_tick)])
            for _ in range(round(TICK_S / dt_s)):
                plant.advance(dt_s)
                history.append(plant.stretch_m)
        lift_metrics = {
            "stable": plant.stable,
            "tilt_rad": plant.tilt_rad.copy(),
            "lift_m": plant.body_m.imag,
            "excess_force": plant.excess_force,
            "force_n": plant.force_n.copy(),
        }
        for height_m in _HEIGHTS_M[_EVALUATION_TICK:]:
            plant.move_pads(location_m + 1j * height_m)
            plant.advance(TICK_S)
        plant.set_grip_force(_OPEN_N)
        return Attempt(
            shear_m=plant.measure_markers_m(self._sample_frames(history), self._rng).astype(
                np.float32
            ),
            grip=self.grip.copy(),
            regrasps=self.regrasps.copy(),
            min_force_n=plant.min_force_n,
            weight_n=plant.weight_n,
            centre_of_mass_m=plant.centre_of_mass_m,
            diverged=plant.diverged,
            **lift_metrics,
        )

    def _reset_plant(self, ids: Array) -> None:
        scene = self.plant.scene
        self.plant.reset(
            ids, [draw_layout(scene, self._split, self._seed, i) for i in self.episode_indices[ids]]
        )

    def _sample_frames(self, history: list[Array]) -> Array:
        """Select the bristle states at SAMPLE_TIMES_S from `history`, with camera latency."""
        age_s = self._rng.uniform(0, FRAME_S, (self.num_envs, len(SAMPLE_TIMES_S)))
        age_s += self._rng.uniform(*self._gel_delay_s, (self.num_envs, 1))
        # A step updates the bristles before it moves the body, so they lag by one step.
        steps = (SAMPLE_TIMES_S + SERVO_LAG_S - age_s) / self.plant.timestep_s + 1
        steps = steps.round().clip(0, len(history) - 1)
        steps[:, 0] = 0  # The controller takes the first frame before the arm moves.
        return np.array(history)[steps.astype(int), np.arange(self.num_envs)[:, None]]
