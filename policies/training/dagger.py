"""DAgger: imitation learning in which an expert labels the states that the student visits."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from separation.policies.training.algorithm import Algorithm, Tensors
from separation.policies.training.config import AlgorithmConfig
from separation.policies.training.optimiser import Optimiser

BETA_DECAY_RATE = 3
"""`dagger_beta` falls linearly to 0 over the first 1 / BETA_DECAY_RATE of the steps."""


class Dagger(Algorithm):
    """DAgger on the latest rollout. A subclass defines the expert, the student and the losses."""

    dagger_beta: Tensor
    """The probability that the expert's action is executed instead of the student's."""
    network_input_keys: tuple[str, ...]
    """The rollout entries that `_compute_losses` reads, besides `expert_action`."""

    def __init__(self, config: AlgorithmConfig, student: nn.Module, action_size: int) -> None:
        super().__init__(config, action_size)
        self.student = student
        self.register_buffer("dagger_beta", torch.ones(()))

    def create_optimiser(self) -> Optimiser:
        return Optimiser((self.student.parameters(), self.config.learning_rate))

    def select_actions(self, observation: Tensors, previous_output: Tensors | None) -> Tensors:
        expert_action = self._query_expert(observation)
        output = self._query_student(observation, previous_output)
        uses_expert = torch.rand_like(expert_action[:, :1]) < self.dagger_beta
        mean = torch.where(uses_expert, expert_action, output["action"])
        return output | self._sample_actions(mean) | {"expert_action": expert_action}

    def update_networks(self, rollout: Tensors, optimiser: Optimiser, step_count: int) -> Tensors:
        self.dagger_beta.fill_(max(1 - BETA_DECAY_RATE * step_count / self.config.steps, 0))
        keys = (*self.network_input_keys, "action_mask", "expert_action")
        for batch in self._iterate_minibatches({name: rollout[name] for name in keys}):
            losses = self._compute_losses(batch)
            optimiser.step(losses.values())
        return losses

    @abstractmethod
    def _query_expert(self, observation: Tensors) -> Tensor:
        """Return the expert's action (episodes, action size)."""

    @abstractmethod
    def _query_student(self, observation: Tensors, previous_output: Tensors | None) -> Tensors:
        """Return the student's mean `action` and any other tensors to store in the rollout."""

    @abstractmethod
    def _compute_losses(self, batch: Tensors) -> Tensors:
        """Return the student's losses on a minibatch, by name."""
