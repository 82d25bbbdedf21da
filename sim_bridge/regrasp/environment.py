"""The re-grasp task as a Gymnasium environment. As in the paper, true stability ends an episode."""

from typing import Any

import gymnasium
import numpy as np

from separation.hardware.lift import SAMPLES
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.signals import Array
from separation.sim_bridge.regrasp.gel import MARKER_COLS, MARKER_ROWS
from separation.sim_bridge.regrasp.scenes import TRAINING
from separation.sim_bridge.regrasp.vector_env import (
    LOCATION_STEP_M,
    Attempt,
    RegraspEnvConfig,
    RegraspVectorEnv,
)

MAX_SHEAR_M = 0.01
OBSERVATION_SPACE = gymnasium.spaces.Box(
    -MAX_SHEAR_M, MAX_SHEAR_M, (SAMPLES, MARKER_ROWS, MARKER_COLS, 2)
)
ACTION_SPACE = gymnasium.spaces.Box(-1.0, 1.0, (2,))


class RegraspEnv(gymnasium.Env):
    """Single re-grasp environment, in which one step is one lift.

    An observation is the lift's marker shear in m; an action changes grip position and force.
    `reset` runs the first attempt, and skips the rare episodes in which that is already stable.
    """

    observation_space = OBSERVATION_SPACE
    action_space = ACTION_SPACE

    def __init__(
        self, alpha: float = 30.0, robot: str = "regrasp", location_step_m: float = LOCATION_STEP_M
    ) -> None:
        self.alpha = alpha
        self.config = RegraspEnvConfig.from_robot(load_bundled_robot(robot), location_step_m)
        self._env: RegraspVectorEnv | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._env is None:
            self._env = RegraspVectorEnv(
                self.config, 1, TRAINING, int(self.np_random.integers(2**31))
            )
        while True:
            self._env.reset_envs(np.ones(1, bool))
            attempt = self._env.run_attempt()
            if not attempt.stable[0]:
                return attempt.shear_m[0], _build_info(attempt)

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._env is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        self._env.shift_grips(np.clip(action, -1, 1) * self.config.max_grip_change)
        attempt = self._env.run_attempt()
        stable = bool(attempt.stable[0])
        reward = float(attempt.compute_reward(self.alpha)[0])
        truncated = bool(attempt.is_last[0]) and not stable
        return attempt.shear_m[0], reward, stable, truncated, _build_info(attempt)


def _build_info(attempt: Attempt) -> dict[str, Any]:
    names = ("regrasps", "tilt_rad", "lift_m", "excess_force", "diverged")
    info = {name: getattr(attempt, name)[0].item() for name in names}
    return info | {"is_success": bool(attempt.stable[0])}
