"""The base class of algorithms that train a Gaussian policy on batches of complete episodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from separation.policies.training.config import AlgorithmConfig
from separation.policies.training.optimiser import Optimiser

Tensors = dict[str, Tensor]


class Algorithm(nn.Module, ABC):
    """Selects actions with Gaussian exploration noise, and updates its networks on rollouts.

    A rollout is a dictionary of tensors (ticks, episodes, ...) with three boolean masks:
    `observation_mask` where the episode was still running, `not_terminated` where it had also not
    failed, and `action_mask` where the action was also executed.
    """

    def __init__(self, config: AlgorithmConfig, action_size: int) -> None:
        super().__init__()
        self.config = config
        self.log_std = nn.Parameter(torch.full((action_size,), config.action_noise).log())
        self.noise_scale = 1.0
        """Multiplies the standard deviation of the exploration noise."""

    @abstractmethod
    def select_actions(self, observation: Tensors, previous_output: Tensors | None) -> Tensors:
        """Return `action` (episodes, action size) and any other tensors to store in the rollout.

        `previous_output` is the result for the previous tick, or None on the first tick.
        """

    @abstractmethod
    def update_networks(self, rollout: Tensors, optimiser: Optimiser, step_count: int) -> Tensors:
        """Train on `rollout`, collected after `step_count` steps, and return scalars to log."""

    @abstractmethod
    def create_optimiser(self) -> Optimiser:
        """Return an optimiser for the parameters that this algorithm trains."""

    def _sample_actions(self, mean: Tensor) -> Tensors:
        distribution = self._create_distribution(mean)
        action = distribution.sample()
        return {"action": action, "log_prob": distribution.log_prob(action).sum(-1)}

    def _create_distribution(self, mean: Tensor) -> Normal:
        return Normal(mean, self.noise_scale * self.log_std.exp(), validate_args=False)

    def _iterate_minibatches(self, rollout: Tensors) -> Iterator[Tensors]:
        """Yield the minibatches of every epoch. Each has complete episodes, in random order."""
        episode_count = rollout["action_mask"].shape[1]
        for _ in range(self.config.epochs):
            for env_ids in torch.randperm(episode_count).tensor_split(self.config.minibatches):
                yield {name: values[:, env_ids] for name, values in rollout.items()}
