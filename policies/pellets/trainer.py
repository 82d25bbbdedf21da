"""Adapts one stage of a pellet recipe to the shared training runner."""

from typing import Any

import numpy as np

from separation.policies.pellets.config import STAGE_NAMES, StageConfig
from separation.policies.pellets.networks import SPARE_TICKS
from separation.policies.pellets.rollout import Rollout
from separation.policies.pellets.sampler import RolloutSampler
from separation.policies.training.algorithm import Algorithm
from separation.policies.training.checkpoints import CheckpointFile, Progress
from separation.policies.training.runner import IterationResult, Trainer


class StageTrainer(Trainer):
    """Trains `algorithm` with the settings of the recipe's stage `name`."""

    def __init__(
        self,
        name: str,
        algorithm: Algorithm,
        sampler: RolloutSampler,
        checkpoint_file: CheckpointFile,
    ) -> None:
        self._config: StageConfig = getattr(sampler.recipe, name)
        self.name, self.total_steps = name, self._config.steps
        self.checkpoint_file = checkpoint_file
        self._algorithm, self._sampler = algorithm.to(sampler.device), sampler
        self._optimiser = algorithm.create_optimiser()
        self._env = sampler.create_env(self._config.episodes)
        num_envs = self._env.plant.num_envs
        has_spare = np.arange(num_envs) < self._config.spare_share * num_envs
        self._spare_ticks = SPARE_TICKS * has_spare

    def run_iteration(self, progress: Progress) -> IterationResult:
        config, step_count = self._config, progress.step_count
        self._optimiser.learning_rate_scale = config.compute_learning_rate_scale(step_count)
        self._algorithm.noise_scale = config.compute_noise_scale(step_count)
        rollout = self._sampler.sample_rollout(
            self._env,
            self._algorithm.select_actions,
            config.compute_episode_ticks(step_count),
            seed_key=(STAGE_NAMES.index(self.name), progress.iteration),
            spare_ticks=self._spare_ticks,
        )
        losses = self._algorithm.update_networks(rollout.tensors, self._optimiser, step_count)
        loss_values = {name: loss.item() for name, loss in losses.items()}
        return IterationResult(rollout.step_count, loss_values, _compute_metrics(rollout))

    def state_dict(self) -> dict[str, Any]:
        return {
            "algorithm": self._algorithm.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._algorithm.load_state_dict(state["algorithm"])
        self._optimiser.load_state_dict(state["optimiser"])


def _compute_metrics(rollout: Rollout) -> dict[str, float]:
    metrics = {
        "felt": rollout.tensors["felt"][rollout.tensors["action_mask"]].mean().item(),
        "diverged": rollout.diverged_count,
        "episode_ticks": rollout.step_count / len(rollout.target_counts),
    }
    for count in set(rollout.target_counts.tolist()):
        metrics[f"success_{count}"] = rollout.successes[rollout.target_counts == count].mean()
    return metrics
