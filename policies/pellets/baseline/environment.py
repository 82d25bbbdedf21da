"""The pellet task as a Stable-Baselines3 `VecEnv`, with privileged inputs for the critic."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from separation.hardware.signals import CONTACT_MAP, Array, Signals
from separation.policies.pellets.baseline.config import PaperRecipe
from separation.policies.pellets.baseline.networks import ObservationEncoder
from separation.policies.pellets.controller import GOAL, integrate_action
from separation.policies.pellets.rollout import create_action_scaling
from separation.policies.pellets.tactile_encoder import COUNT_CLASSES, MAP_CELLS
from separation.policies.training.vec_env import BatchedVecEnv
from separation.sim_bridge.pellets.grasps import Grasps, create_episode_generator, load_grasps
from separation.sim_bridge.pellets.vector_env import PelletVectorEnv


class PelletVecEnv(BatchedVecEnv):
    """The pellet task as a Stable-Baselines3 `VecEnv`, on one batched simulator.

    An observation concatenates the actor's input, the true contact map and the true count.
    """

    def __init__(self, recipe: PaperRecipe, encoder: ObservationEncoder, num_envs: int) -> None:
        observation_space = Box(-np.inf, np.inf, (encoder.output_size + MAP_CELLS + COUNT_CLASSES,))
        super().__init__(num_envs, observation_space, Box(-1, 1, (encoder.joint_count,)))
        self.simulator = PelletVectorEnv(num_envs, recipe.randomisation, recipe.threads)
        self.episode_count = 0
        """Episodes started so far. The seed and an episode's index determine the episode."""
        self.episode_results: list[tuple[int, bool]] = []
        """The target count and the success of each episode that ended. The caller clears it."""
        self.state = torch.zeros(num_envs, encoder.history.state_size)
        self.readings: Signals = {}
        """The raw inputs from which the latest observation was computed."""
        self._recipe, self._encoder, self._scaling = recipe, encoder, create_action_scaling()
        self._grasps = load_grasps(
            "training",
            recipe.seed,
            recipe.grasps,
            recipe.threads,
            randomisation=recipe.randomisation,
        )

    def reset(self) -> Array:
        self.state.zero_()
        readings = self.simulator.reset(*self._sample_episodes(self.num_envs))
        return self._build_observation(readings, slice(None))

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        simulator = self.simulator
        command_rad = integrate_action(self._scaling, simulator.applied_rad, self._actions)
        readings, reward = simulator.step(command_rad)
        observation = self._build_observation(readings, slice(None))
        done = ~simulator.active | (simulator.episode_ticks >= self._recipe.episode_ticks)
        infos: list[dict[str, Any]] = [{} for _ in done]
        if len(env_ids := np.flatnonzero(done)):
            self.episode_results += zip(
                simulator.target_counts[env_ids].tolist(),
                simulator.compute_successes()[env_ids].tolist(),
                strict=True,
            )
            for env_id in env_ids.tolist():
                infos[env_id] = {
                    "terminal_observation": observation[env_id].copy(),
                    "TimeLimit.truncated": simulator.active[env_id],
                }
            self.state[env_ids.tolist()] = 0
            readings = simulator.reset_envs(env_ids, *self._sample_episodes(len(env_ids)))
            observation[env_ids] = self._build_observation(readings, env_ids)
        return observation, self._recipe.reward_scale * reward, done, infos

    def _sample_episodes(self, count: int) -> tuple[Grasps, Array, list[np.random.Generator]]:
        """Return the grasps, target counts and random generators of the next `count` episodes."""
        indices = range(self.episode_count, self.episode_count + count)
        self.episode_count += count
        generators = [
            create_episode_generator("training", self._recipe.seed, index) for index in indices
        ]
        grasp_ids = np.array([generator.integers(len(self._grasps)) for generator in generators])
        target_counts = np.take(self._recipe.targets, indices, mode="wrap")
        return self._grasps[grasp_ids], target_counts, generators

    @torch.no_grad()
    def _build_observation(self, readings: Signals, env_ids: Array | slice) -> Array:
        """Return the observations of `env_ids`, and advance their frame stacks."""
        contacts, encoder = self.simulator.contacts, self._encoder
        readings = readings | {
            GOAL: self.simulator.target_counts[:, None],
            CONTACT_MAP: contacts.compute_contact_map(),
        }
        self.readings = {name: readings[name].astype(np.float32) for name in encoder.input_names}
        inputs = {name: torch.from_numpy(values[env_ids]) for name, values in self.readings.items()}
        with torch.autocast("cpu", enabled=self._recipe.bfloat16):
            actor_input, _, self.state[env_ids] = encoder(inputs, self.state[env_ids])
        true_count = contacts.held[env_ids].sum(axis=1, keepdims=True) == np.arange(COUNT_CLASSES)
        true_map = readings[CONTACT_MAP][env_ids].reshape(-1, MAP_CELLS)
        return np.concatenate([actor_input.numpy(), true_map, true_count], axis=1, dtype=np.float32)
