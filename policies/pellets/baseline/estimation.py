"""Supervised training of the paper's estimator, from a replay buffer of PPO's steps."""

import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor
from torch.nn import functional

from separation.policies.pellets.baseline.config import PaperRecipe
from separation.policies.pellets.baseline.environment import PelletVecEnv
from separation.policies.pellets.baseline.networks import ObservationEncoder
from separation.policies.pellets.tactile_encoder import COUNT_CLASSES, MAP_CELLS

POSITION_LOSS_WEIGHT = 20.0
"""Weight of the contact map loss. At 1, that mean over 81 cells is too small relative to the count
loss to affect the shared layers."""


class EstimatorCallback(BaseCallback):
    """Stores the estimator's input and labels at every environment step, and trains on them."""

    def __init__(self, recipe: PaperRecipe, encoder: ObservationEncoder, env: PelletVecEnv) -> None:
        super().__init__()
        assert encoder.estimator
        self._recipe, self._encoder, self._env = recipe, encoder, env
        self._estimator = encoder.estimator
        self.optimiser = torch.optim.Adam(self._estimator.parameters(), fused=True)
        input_size = encoder.compute_estimator_input(env.state).shape[1]
        self._column_sizes = [input_size, MAP_CELLS, COUNT_CLASSES]
        shape = (recipe.estimator.buffer, sum(self._column_sizes))
        self._buffer = torch.empty(shape, dtype=torch.float16)
        self._added_count = 0

    def _on_step(self) -> bool:
        labels = torch.from_numpy(self.locals["new_obs"][:, self._encoder.output_size :])
        rows = torch.cat([self._encoder.compute_estimator_input(self._env.state), labels], dim=1)
        indices = torch.arange(self._added_count, self._added_count + len(rows)) % len(self._buffer)
        self._buffer[indices] = rows.half()
        self._added_count += len(rows)
        return True

    def update_estimator(self, step_count: int) -> dict[str, float]:
        """Take the gradient steps for one rollout, and return their mean losses."""
        recipe, config = self._recipe, self._recipe.estimator
        learning_rate = config.learning_rate * recipe.compute_learning_rate_scale(step_count)
        self.optimiser.param_groups[0]["lr"] = learning_rate
        batch_count = max(round(config.passes * recipe.rollout_steps / config.batch), 1)
        row_count = min(self._added_count, len(self._buffer))
        batches = torch.randint(row_count, (batch_count, config.batch))
        losses = torch.stack([self._train_batch(indices) for indices in batches])
        return dict(zip(("position_loss", "count_loss"), losses.mean(0).tolist(), strict=True))

    def _train_batch(self, indices: Tensor) -> Tensor:
        inputs, true_map, true_count = self._buffer[indices].float().split(self._column_sizes, 1)
        with torch.autocast("cpu", enabled=self._recipe.bfloat16):
            count_logits, map_logits = self._estimator(inputs)
        true_map = true_map.clamp(max=1)
        position_loss = functional.binary_cross_entropy_with_logits(map_logits, true_map)
        count_loss = functional.cross_entropy(count_logits, true_count)
        self.optimiser.zero_grad()
        (POSITION_LOSS_WEIGHT * position_loss + count_loss).backward()
        self.optimiser.step()
        return torch.stack([position_loss, count_loss]).detach()
