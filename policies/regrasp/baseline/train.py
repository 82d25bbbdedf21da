"""Train the re-grasp paper's actor with Stable-Baselines3's SAC."""

from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from torch import nn

from separation.policies.regrasp.baseline.environment import RegraspVecEnv
from separation.policies.regrasp.baseline.networks import ENCODERS, HEAD_WIDTHS
from separation.policies.regrasp.config import PaperRecipe
from separation.policies.training.checkpoints import CheckpointFile, Progress
from separation.policies.training.runner import IterationResult, Trainer, run_training

VECTOR_STEPS_PER_ITERATION = 8
_SAC_FIELDS = (
    *("encoder", "alpha", "steps", "environments", "batch"),
    *("updates", "learning_rate", "discount", "seed"),
)
_BUFFER_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def train_actor(recipe: PaperRecipe, output_directory: Path) -> nn.Module:
    """Train by SAC, resuming from any checkpoint, and return the deterministic actor."""
    torch.set_num_threads(1)
    run_training(trainer := SacTrainer(recipe, output_directory))
    actor = trainer.sac.actor
    return nn.Sequential(actor.features_extractor, actor.latent_pi, actor.mu, nn.Tanh()).eval()


class SacTrainer(Trainer):
    """Runs SAC. Checkpoints include the replay buffer, but the last has only the actor."""

    checkpoint_interval_s = 120.0
    """Time between checkpoints; above the default, because the replay buffer grows to 250 MB."""

    def __init__(self, recipe: PaperRecipe, output_directory: Path) -> None:
        self.name, self.total_steps = f"sac-{recipe.encoder}-{recipe.alpha:g}", recipe.steps
        self._recipe, self._env_config = recipe, recipe.create_env_config()
        settings = {name: getattr(recipe, name) for name in _SAC_FIELDS}
        self.checkpoint_file = CheckpointFile(
            output_directory / f"{self.name}.pt", settings | self._env_config.model_dump()
        )
        self._env = self._create_env(first_episode=0)
        self.sac = SAC(
            "MlpPolicy",
            self._env,
            learning_rate=recipe.learning_rate,
            gamma=recipe.discount,
            buffer_size=recipe.steps,
            batch_size=recipe.batch,
            gradient_steps=recipe.updates,
            policy_kwargs={
                "features_extractor_class": ENCODERS[recipe.encoder],
                "net_arch": HEAD_WIDTHS,
                "optimizer_kwargs": {"fused": True},
            },
            seed=recipe.seed,
            device="cpu",
        )
        self.sac.set_logger(Logger(None, []))

    def run_iteration(self, progress: Progress) -> IterationResult:
        sac, remaining_steps = self.sac, self.total_steps - progress.step_count
        steps = min(VECTOR_STEPS_PER_ITERATION * self._recipe.environments, remaining_steps)
        sac.learn(steps, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        losses = {
            tag.removeprefix("train/"): float(value)
            for tag, value in sac.logger.name_to_value.items()
            if tag.endswith("_loss")
        }
        metrics = {"success": fmean(sac.ep_success_buffer)} if sac.ep_success_buffer else {}
        return IterationResult(sac.num_timesteps - progress.step_count, losses, metrics)

    def state_dict(self) -> dict[str, Any]:
        sac, buffer = self.sac, self.sac.replay_buffer
        assert buffer is not None
        if sac.num_timesteps >= self.total_steps:
            return {"actor": sac.actor.state_dict()}
        return {
            "parameters": sac.get_parameters(),
            "log_entropy_coefficient": sac.log_ent_coef,
            "buffer": {
                name: torch.from_numpy(getattr(buffer, name)[: buffer.size()])
                for name in _BUFFER_ARRAYS
            },
            "buffer_cursor": (buffer.pos, buffer.full),
            "step_count": sac.num_timesteps,
            "episode_count": self._env.episode_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        sac, buffer = self.sac, self.sac.replay_buffer
        if "actor" in state:
            sac.actor.load_state_dict(state["actor"])
            return
        assert buffer is not None
        assert sac.log_ent_coef is not None
        sac.set_parameters(state["parameters"])
        sac.log_ent_coef.data.copy_(state["log_entropy_coefficient"].detach())
        for name, values in state["buffer"].items():
            getattr(buffer, name)[: len(values)] = values.numpy()
        buffer.pos, buffer.full = state["buffer_cursor"]
        sac.num_timesteps = state["step_count"]
        # Continue with new episodes and new action noise.
        self._env = self._create_env(state["episode_count"])
        sac.set_env(self._env)
        sac.set_random_seed((self._recipe.seed + sac.num_timesteps) % 2**32)

    def _create_env(self, first_episode: int) -> RegraspVecEnv:
        recipe = self._recipe
        return RegraspVecEnv(
            self._env_config, recipe.environments, recipe.alpha, recipe.seed, first_episode
        )
