"""The `refinement` stage: PPO on the student, with grasp pose errors and skin distortion."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional

from separation.policies.pellets.algorithms import StudentPpo
from separation.policies.pellets.config import RefinementConfig
from separation.policies.pellets.controller import GOAL
from separation.policies.pellets.networks import Student
from separation.policies.pellets.pad_motion import compute_pad_basis
from separation.policies.pellets.privileged import PAD_POSE_SIZE
from separation.policies.pellets.tactile_encoder import compute_estimator_losses
from separation.policies.training.algorithm import Tensors
from separation.policies.training.optimiser import Optimiser
from separation.policies.training.ppo import CRITIC_LEARNING_RATE
from separation.sim_bridge.pellets.randomisation import Randomisation

IDLE_FAILURE_PROBABILITY, TRUNCATE_FAILURE_PROBABILITY = 0.8, 0.95
"""Estimated probabilities of too few pellets, above which the idle loss applies, and above which a
tick counts towards truncation."""


class PadFrameNormal(Normal):
    """A Gaussian whose independent components, of deviation `std`, lie along the rows of `basis`.

    `log_prob` is per component and omits the constant determinant, which cancels in PPO's ratio.
    """

    def __init__(self, mean: Tensor, std: Tensor, basis: Tensor) -> None:
        self._basis, self._inverse_basis = basis, basis.inverse()
        super().__init__(mean @ self._inverse_basis, std, validate_args=False)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:  # type: ignore[override]
        return super().sample(sample_shape) @ self._basis

    def log_prob(self, value: Tensor) -> Tensor:
        return super().log_prob(value @ self._inverse_basis)


class RefinementPpo(StudentPpo):
    """`StudentPpo` with exploration in the pads' frame, and losses for pad pose and idling.

    The count estimator learns `verified_count`, so that it reports the goal only for a success.
    """

    config: RefinementConfig
    pad_basis: Tensor
    network_input_keys = (
        *StudentPpo.network_input_keys,
        *("verified_count", "pad_pose", "not_terminated", "circle"),
    )

    def __init__(
        self, config: RefinementConfig, student: Student, randomisation: Randomisation
    ) -> None:
        super().__init__(config, student, randomisation)
        # A custom trunk can have any output size.
        feature_size = student.trunk(torch.zeros(2, 2 * student.width)).shape[1]
        self.pose_estimator = nn.Linear(feature_size, PAD_POSE_SIZE)
        basis = compute_pad_basis(student.sim_config).astype(np.float32)
        self.register_buffer("pad_basis", torch.from_numpy(basis))

    def create_optimiser(self) -> Optimiser:
        parameters = [*self.policy.parameters(), *self.pose_estimator.parameters(), self.log_std]
        return Optimiser(
            (parameters, self.config.learning_rate),
            (self.critic.parameters(), CRITIC_LEARNING_RATE),
        )

    def _create_distribution(self, mean: Tensor) -> Normal:
        return PadFrameNormal(mean, self.noise_scale * self.log_std.exp(), self.pad_basis)

    def _detect_idle(self, observation: Tensors, output: Tensors) -> Tensor:
        probability = self._sum_below_goal(output["chances"], observation[GOAL])
        is_failed = probability > TRUNCATE_FAILURE_PROBABILITY
        return super()._detect_idle(observation, output) | is_failed

    def _compute_action_means(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        config, heads = self.config, self.policy.forward_sequence(batch)
        keys = (
            GOAL,
            "verified_count",
            "map",
            "pad_pose",
            "circle",
            "not_terminated",
            "action_mask",
        )
        labels = {name: batch[name][batch["observation_mask"]] for name in keys}
        losses = compute_estimator_losses(
            heads["count_logits"], heads["map_logits"], labels["verified_count"], labels["map"]
        )
        losses = {name: config.estimate_weight * loss for name, loss in losses.items()}

        action_mask = labels["action_mask"]
        pose = self.pose_estimator(heads["features"][action_mask])
        pose_loss = functional.smooth_l1_loss(pose, labels["pad_pose"][action_mask], beta=0.3)
        losses["pose"] = config.pose_weight * pose_loss

        # A failed episode has no policy gradient, so nothing else keeps the fingers from drifting.
        probability = self._sum_below_goal(heads["count_logits"].softmax(-1), labels[GOAL])
        is_failed = ~labels["not_terminated"] & (probability > IDLE_FAILURE_PROBABILITY)
        motion = (heads["action"] - labels["circle"]).square().sum(1)
        losses["idle"] = config.idle_weight * (is_failed * motion).mean()
        return heads["action"][action_mask], losses

    def _sum_below_goal(self, count_probabilities: Tensor, goal: Tensor) -> Tensor:
        return (count_probabilities * (self.policy.count_values < goal)).sum(1)
