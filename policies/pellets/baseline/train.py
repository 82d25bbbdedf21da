"""Train a recipe of the pellet paper's method with Stable-Baselines3's PPO."""

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger

from separation.policies.pellets.baseline.config import PaperRecipe
from separation.policies.pellets.baseline.curves import Curve
from separation.policies.pellets.baseline.environment import PelletVecEnv
from separation.policies.pellets.baseline.estimation import EstimatorCallback
from separation.policies.pellets.baseline.export import export_baseline
from separation.policies.pellets.baseline.networks import (
    ActorCriticLayers,
    AsymmetricPolicy,
    ObservationEncoder,
)
from separation.policies.pellets.tactile_encoder import COUNT_CLASSES, MAP_CELLS
from separation.policies.runtime.policy_file import Policy
from separation.policies.training.checkpoints import CheckpointFile, Progress
from separation.policies.training.runner import IterationResult, Trainer, run_training

_FIELDS_CHANGEABLE_ON_RESUME = ("name", "threads", "bfloat16", "cpu_minutes")


def train_baseline(recipe: PaperRecipe, output_directory: Path) -> Policy:
    """Train `recipe`, resuming from any checkpoint in `output_directory`, and export it there."""
    run_training(trainer := BaselineTrainer(recipe, output_directory))
    return trainer.export_policy(output_directory)


class BaselineTrainer(Trainer):
    """Runs PPO one rollout at a time, and trains the estimator if the recipe has one."""

    name = "ppo"

    def __init__(self, recipe: PaperRecipe, output_directory: Path) -> None:
        self.recipe, self.total_steps = recipe, recipe.steps
        self.curve: Curve = []
        settings = asdict(recipe)
        for name in _FIELDS_CHANGEABLE_ON_RESUME:
            del settings[name]
        self.checkpoint_file = CheckpointFile(output_directory / "ppo.pt", settings)
        torch.set_num_threads(recipe.threads)
        torch.manual_seed(recipe.seed)
        self.encoder = ObservationEncoder(recipe)
        self.env = PelletVecEnv(recipe, self.encoder, recipe.environments)
        self.ppo = self._create_ppo()
        self._checkpointed: dict[str, Any] = {
            "observer": self.encoder,
            "policy": self.ppo.policy,
            "optimiser": self.ppo.policy.optimizer,
        }
        self._estimator_callback = None
        if self.encoder.estimator:
            self._estimator_callback = EstimatorCallback(recipe, self.encoder, self.env)
            self._checkpointed["estimator_optimiser"] = self._estimator_callback.optimiser

    @property
    def step_count(self) -> int:
        return int(self.curve[-1]["steps"]) if self.curve else 0

    @property
    def cpu_s(self) -> float:
        return self.curve[-1]["cpu_s"] if self.curve else 0.0

    def is_finished(self, progress: Progress) -> bool:
        """Return whether all steps are done, or one more iteration would exceed `cpu_minutes`."""
        projected_s = self.cpu_s * (1 + 1 / max(progress.iteration, 1))
        limit_s = 60 * (self.recipe.cpu_minutes or math.inf)
        return super().is_finished(progress) or projected_s > limit_s

    def run_iteration(self, progress: Progress) -> IterationResult:
        start_s, rollout_steps = time.process_time(), self.recipe.rollout_steps
        self.env.episode_results.clear()
        callback = self._estimator_callback
        self.ppo.learn(rollout_steps, callback, reset_num_timesteps=False)
        estimator_losses = callback.update_estimator(progress.step_count) if callback else {}
        metrics = {"action_noise": self.ppo.policy.log_std.exp().mean().item()}
        target_counts, successes = np.reshape(self.env.episode_results, (-1, 2)).T
        for count in np.unique(target_counts).tolist():
            metrics[f"success_{count}"] = float(successes[target_counts == count].mean())
        metrics["steps"] = progress.step_count + rollout_steps
        metrics["cpu_s"] = self.cpu_s + time.process_time() - start_s
        self.curve.append(estimator_losses | metrics)
        losses = estimator_losses | {"loss": self.ppo.logger.name_to_value["train/loss"]}
        return IterationResult(rollout_steps, losses, metrics)

    def state_dict(self) -> dict[str, Any]:
        state = {name: part.state_dict() for name, part in self._checkpointed.items()}
        return state | {"curve": self.curve, "episodes": self.env.episode_count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._checkpointed.items():
            part.load_state_dict(state[name])
        self.curve, self.env.episode_count = state["curve"], state["episodes"]
        # Reseed, so that a resumed run does not repeat the action noise of its first iteration.
        self.ppo.set_random_seed((self.recipe.seed + self.step_count) % 2**32)

    def export_policy(self, output_directory: Path) -> Policy:
        policy = self.ppo.policy
        return export_baseline(self.recipe, self.encoder, policy, self.curve, output_directory)

    def _create_ppo(self) -> PPO:
        recipe, actor_size = self.recipe, self.encoder.output_size
        critic_size = actor_size + MAP_CELLS + COUNT_CLASSES

        def compute_learning_rate(_: float) -> float:
            return recipe.learning_rate * recipe.compute_learning_rate_scale(self.step_count)

        ppo = PPO(
            AsymmetricPolicy,
            self.env,
            learning_rate=compute_learning_rate,
            n_steps=recipe.rollout_ticks,
            batch_size=recipe.batch,
            n_epochs=recipe.epochs,
            gamma=recipe.discount,
            gae_lambda=recipe.gae_lambda,
            vf_coef=0.5,
            max_grad_norm=0.5,
            policy_kwargs={
                "layers": ActorCriticLayers(actor_size, critic_size, recipe),
                "log_std_init": math.log(recipe.action_noise),
                "optimizer_kwargs": {"eps": 1e-5, "fused": True},
            },
            seed=recipe.seed % 2**32,
            device="cpu",
        )
        ppo.set_logger(Logger(None, []))
        return ppo
