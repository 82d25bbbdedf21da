"""Reproducible rollout collection for one training run, divided among its processes."""

import os

import torch

from separation.hardware.signals import Array
from separation.policies.pellets.config import PelletRecipe
from separation.policies.pellets.rollout import PolicyFunction, Rollout, collect_rollout
from separation.policies.training import distributed
from separation.sim_bridge.pellets.grasps import create_episode_generator, load_grasps
from separation.sim_bridge.pellets.model import SimulationConfig
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import PelletVectorEnv


class RolloutSampler:
    """Creates environments and collects seeded rollouts from the recipe's training grasps."""

    def __init__(
        self,
        recipe: PelletRecipe,
        sim_config: SimulationConfig,
        device: torch.device,
        randomisation: Randomisation,
        grasp_count: int,
    ) -> None:
        self.randomisation = randomisation
        self.recipe, self.sim_config, self.device = recipe, sim_config, device
        cores_per_process = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self._threads = recipe.threads or max(cores_per_process, 1)
        self._grasps = load_grasps(
            "training", recipe.seed, grasp_count, self._threads, sim_config, randomisation
        )

    def create_env(self, episode_count: int) -> PelletVectorEnv:
        """Return a vectorised environment for this process's part of `episode_count` episodes."""
        num_envs = len(range(distributed.get_rank(), episode_count, distributed.get_world_size()))
        return PelletVectorEnv(num_envs, self.randomisation, self._threads, self.sim_config)

    def sample_rollout(
        self,
        env: PelletVectorEnv,
        policy: PolicyFunction,
        episode_ticks: int,
        seed_key: tuple[int, ...],
        spare_ticks: Array | int = 0,
    ) -> Rollout:
        """Collect one rollout, and reseed torch.

        The recipe's seed and `seed_key` determine all random numbers until the next call, so a
        checkpoint needs no generator state.
        """
        recipe, rank, world_size = self.recipe, distributed.get_rank(), distributed.get_world_size()
        generators = [
            create_episode_generator("training", recipe.seed, rank + world_size * env_id, *seed_key)
            for env_id in range(env.plant.num_envs)
        ]
        torch.manual_seed(generators[0].integers(2**63))
        return collect_rollout(
            env,
            self._grasps,
            policy,
            generators,
            episode_ticks,
            self.device,
            spare_ticks,
            recipe.targets,
        )
