"""Proximal policy optimisation (PPO) on complete episodes, which suits recurrent policies."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from separation.policies.training.algorithm import Algorithm, Tensors
from separation.policies.training.config import PpoConfig
from separation.policies.training.optimiser import Optimiser

CLIP_RANGE = 0.2
CRITIC_LEARNING_RATE = 1e-3
_PPO_KEYS = ("action_mask", "action_scale", "action", "log_prob", "return", "advantage")


class Ppo(Algorithm):
    """PPO with separate policy and critic networks. A subclass defines their inputs and the reward.

    The rollout also needs `action_scale` (ticks, episodes, 1), the factor with which each action
    was executed. An action with a factor of 0 has no effect, so it gets no policy gradient.
    """

    config: PpoConfig
    network_input_keys: tuple[str, ...]
    """The rollout entries that `_compute_values` and `_compute_action_means` read."""

    def __init__(
        self, config: PpoConfig, policy: nn.Module, critic: nn.Module, action_size: int
    ) -> None:
        super().__init__(config, action_size)
        self.policy, self.critic = policy, critic

    def create_optimiser(self) -> Optimiser:
        return Optimiser(
            ([*self.policy.parameters(), self.log_std], self.config.learning_rate),
            (self.critic.parameters(), CRITIC_LEARNING_RATE),
        )

    def update_networks(self, rollout: Tensors, optimiser: Optimiser, step_count: int) -> Tensors:
        rollout = rollout | self._compute_targets(rollout)
        inputs = {name: rollout[name] for name in (*self.network_input_keys, *_PPO_KEYS)}
        for batch in self._iterate_minibatches(inputs):
            mask = batch["action_mask"]
            values = self._compute_values(batch, mask)
            losses = {"value": functional.mse_loss(values, batch["return"][mask])}
            if step_count >= self.config.critic_warmup_steps:
                losses |= self._compute_policy_losses(batch)
            optimiser.step(losses.values())
        return losses | {"noise": self.noise_scale * self.log_std.exp().mean()}

    @abstractmethod
    def _compute_rewards(self, rollout: Tensors) -> Tensor:
        """Return the reward (ticks, episodes) of each action."""

    @abstractmethod
    def _compute_values(self, batch: Tensors, mask: Tensor) -> Tensor:
        """Return the critic's value at each tick that `mask` selects."""

    @abstractmethod
    def _compute_action_means(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        """Return the mean action at each tick of `action_mask`, and any auxiliary losses."""

    @torch.no_grad()
    def _compute_targets(self, rollout: Tensors) -> Tensors:
        """Return the critic's target `return` and the normalised `advantage`."""
        config, mask = self.config, rollout["action_mask"]
        values = torch.zeros_like(rollout["log_prob"])
        values[rollout["not_terminated"]] = self._compute_values(rollout, rollout["not_terminated"])
        rewards = self._compute_rewards(rollout)
        advantages = compute_advantages(rewards, values, mask, config.discount, config.gae_lambda)
        normalised = (advantages - advantages[mask].mean()) / (advantages[mask].std() + 1e-8)
        return {"return": advantages + values, "advantage": normalised}

    def _compute_policy_losses(self, batch: Tensors) -> Tensors:
        mask = batch["action_mask"]
        mean, auxiliary_losses = self._compute_action_means(batch)
        log_prob = self._create_distribution(mean).log_prob(batch["action"][mask]).sum(-1)
        ratio = (log_prob - batch["log_prob"][mask]).exp()
        advantages = batch["advantage"][mask] * (batch["action_scale"][mask][:, 0] > 0)
        clipped_ratio = ratio.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
        return auxiliary_losses | {
            "policy": -torch.minimum(ratio * advantages, clipped_ratio * advantages).mean(),
            # Penalise means far outside ±1, where clipping removes exploration and gradient.
            "saturation": 0.1 * functional.relu(mean.abs() - 1.1).square().mean(),
            # The clip fraction has no gradient; it is here to be logged.
            "clipped": (ratio != clipped_ratio).float().mean(),
        }


def compute_advantages(
    rewards: Tensor, values: Tensor, action_mask: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Return generalised advantage estimates. Every tensor has the shape (ticks, episodes).

    On the tick after an episode's last action, `values` is 0 if the episode terminated, and the
    bootstrap value if it was truncated.
    """
    next_values = torch.cat([values[1:], torch.zeros_like(values[:1])])
    advantages = (rewards + discount * next_values - values) * action_mask
    for tick in reversed(range(len(advantages) - 1)):
        advantages[tick] += discount * gae_lambda * advantages[tick + 1]
    return advantages
