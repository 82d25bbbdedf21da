"""The re-grasp task as a Stable-Baselines3 `VecEnv`, on one batched simulator."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from separation.hardware.signals import Array
from separation.policies.training.vec_env import BatchedVecEnv
from separation.sim_bridge.regrasp.environment import ACTION_SPACE, OBSERVATION_SPACE
from separation.sim_bridge.regrasp.scenes import TRAINING
from separation.sim_bridge.regrasp.vector_env import Attempt, RegraspEnvConfig, RegraspVectorEnv

RESET_POOL_SIZE = 64
"""Number of first lifts simulated in one batch, for later resets. One simulation per reset would
take longer than the environment steps."""


class RegraspVecEnv(BatchedVecEnv):
    """The vectorised form of `RegraspEnv`. An episode starts after an unstable first lift."""

    def __init__(
        self,
        env_config: RegraspEnvConfig,
        num_envs: int,
        alpha: float,
        seed: int,
        first_episode: int = 0,
    ) -> None:
        super().__init__(num_envs, OBSERVATION_SPACE, ACTION_SPACE)
        self._config, self._alpha = env_config, alpha
        self._simulator = RegraspVectorEnv(
            env_config, num_envs, TRAINING, seed, first_episode=first_episode
        )
        self._pool = RegraspVectorEnv(
            env_config, RESET_POOL_SIZE, TRAINING, seed, first_episode=first_episode
        )
        self._pool_attempt: Attempt | None = None
        self._unused_pool_ids: list[int] = []
        self._shear_m = np.zeros((num_envs, *OBSERVATION_SPACE.shape), np.float32)

    @property
    def episode_count(self) -> int:
        """The index of the first episode that has not been sampled."""
        return int(self._pool.next_episode_index)

    def reset(self) -> Array:
        for env_id in range(self.num_envs):
            self._reset_env(env_id)
        return self._shear_m.copy()

    def step_async(self, actions: Array) -> None:
        self._simulator.shift_grips(actions * self._config.max_grip_change)

    def step_wait(self) -> VecEnvStepReturn:
        attempt = self._simulator.run_attempt()
        self._shear_m[:] = attempt.shear_m
        done = attempt.stable | attempt.is_last
        infos: list[dict[str, Any]] = [{} for _ in done]
        for env_id in np.flatnonzero(done).tolist():
            infos[env_id] = {
                "terminal_observation": attempt.shear_m[env_id],
                "TimeLimit.truncated": not attempt.stable[env_id],
                "is_success": bool(attempt.stable[env_id]),
            }
            self._reset_env(env_id)
        return self._shear_m.copy(), attempt.compute_reward(self._alpha), done, infos

    def _reset_env(self, env_id: int) -> None:
        while self._pool_attempt is None or not self._unused_pool_ids:
            self._pool.reset_envs(np.ones(RESET_POOL_SIZE, bool))
            self._pool_attempt = self._pool.run_attempt()
            self._unused_pool_ids = np.flatnonzero(~self._pool_attempt.stable).tolist()
        pool_id = self._unused_pool_ids.pop()
        self._simulator.copy_episode(env_id, self._pool, pool_id)
        self._shear_m[env_id] = self._pool_attempt.shear_m[pool_id]
