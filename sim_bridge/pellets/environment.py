"""The pellet task as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from separation.core.errors import ConfigError
from separation.hardware import signals
from separation.hardware.signals import Array, Signals
from separation.sim_bridge.pellets.grasps import SPLIT_SIZES, Split, make_grasps
from separation.sim_bridge.pellets.model import NOMINAL, SimulationConfig
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, TARGET_COUNTS, PelletVectorEnv

MAX_TAXEL_N = 50.0


class PelletEnv(gymnasium.Env[Any, Array]):
    """Single pellet environment. An action in [-1, 1] is a fraction of each joint's speed limit.

    An episode terminates when fewer than `target` pellets remain, and is truncated after 5 s.
    `info` holds the ground truth: `count`, `contact_map`, `is_success` and `diverged`.
    """

    def __init__(
        self,
        target: int | None = None,
        bank: Split = "training",
        randomisation: Randomisation | None = None,
        physics: SimulationConfig = NOMINAL,
    ) -> None:
        """`target` is the pellet count to keep (None samples one); `bank` is the grasp split."""
        if target is not None and target not in TARGET_COUNTS:
            raise ConfigError(f"The target is {target}; choose one of {TARGET_COUNTS}, or None.")
        self._target_counts, self._split = TARGET_COUNTS if target is None else (target,), bank
        self._env = PelletVectorEnv(1, randomisation, sim_config=physics)
        joint_count, skin = len(physics.scene.hand.joint_names), physics.scene.skin
        self.action_space = Box(-1, 1, (joint_count,))
        self.observation_space = Dict(
            {
                signals.HAND_JOINTS: Box(-np.pi, np.pi, (joint_count,)),
                signals.HAND_TARGET: Box(-np.pi, np.pi, (joint_count,)),
                signals.SKIN_TAXELS: Box(-MAX_TAXEL_N, MAX_TAXEL_N, (skin.rows, skin.cols)),
                "goal": Box(min(TARGET_COUNTS), max(TARGET_COUNTS), (1,)),
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Signals, dict[str, Any]]:
        super().reset(seed=seed)
        index = int(self.np_random.integers(SPLIT_SIZES[self._split]))
        sim_config, randomisation = self._env.plant.sim_config, self._env.randomisation
        grasp = make_grasps(self._split, 0, [index], 1, sim_config, randomisation)
        readings = self._env.reset(
            grasp, self.np_random.choice(self._target_counts, 1), [self.np_random]
        )
        return self._build_observation(readings), self._build_info()

    def step(self, action: Array) -> tuple[Signals, float, bool, bool, dict[str, Any]]:
        env = self._env
        max_step_rad = env.hand.limits.max_step_rad
        readings, reward = env.step(env.applied_rad + max_step_rad * np.asarray(action, float))
        terminated, truncated = not env.active[0], env.tick >= EPISODE_TICKS
        return (
            self._build_observation(readings),
            float(reward[0]),
            terminated,
            truncated,
            self._build_info(),
        )

    def _build_observation(self, readings: Signals) -> Signals:
        readings = readings | {"goal": self._env.target_counts[:, None]}
        return {name: values[0].astype(np.float32) for name, values in readings.items()}

    def _build_info(self) -> dict[str, Any]:
        env = self._env
        return {
            "count": int(env.contacts.held.sum()),
            "contact_map": env.contacts.compute_contact_map()[0],
            "is_success": bool(env.compute_successes()[0]),
            "diverged": bool(env.plant.diverged[0]),
        }
