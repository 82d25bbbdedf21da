"""The training losses of the re-grasp network."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from separation.hardware.lift import GripConstraints
from separation.policies.regrasp.networks import FEATURE_SIZE, Prediction, RegraspNetwork
from separation.policies.regrasp.replay_buffer import (
    CENTRE,
    FORCE,
    MIN_FORCE,
    POSITION,
    STABLE,
    WEIGHT,
)
from separation.policies.training.layers import create_mlp

_CRITIC_SCALE = torch.tensor([5.0, 2.0])
ACCEPT_PROBABILITY = 0.98
"""During training, a grasp counts as accepted if its predicted stability exceeds this."""
_ACCEPT_LOGIT = math.log(ACCEPT_PROBABILITY / (1 - ACCEPT_PROBABILITY))
REACH_MARGIN_M = 0.004
DRAG_COST = 40.0
"""Cost, in re-grasps, of dragging the centre of mass through the last REACH_MARGIN_M of the reach.
Lowering a tilted bar pushes it outwards, and no grip is stable once the load is out of reach."""
DISCOUNT = 0.9
DOUBLE_COST_LIFT = 5
"""The cost of a failed lift grows quadratically with its index, and has doubled at this one."""


class Objective(nn.Module):
    """Supervised losses for the estimates and the stability, and an actor-critic loss for the grip.

    From the ground truth, the critic predicts whether a grip will be accepted, and the future cost
    if it is not. The aim offset and the force margin follow the gradient of that expected cost.
    """

    def __init__(
        self,
        network: RegraspNetwork,
        constraints: GripConstraints,
        cost_per_n: float,
        reach_m: float,
        trains_actor: bool,
    ) -> None:
        """Set `trains_actor` to False if another network selects the grips."""
        super().__init__()
        self.network, self.critic = network, create_mlp(6, 64, 64, 2)
        self._constraints, self._cost_per_n = constraints, cost_per_n
        self._span_n = max(
            constraints.force_range_n[1] - constraints.force_range_n[0],
            constraints.count_force_n or 0,
        )
        self._reach_m, self._trains_actor = reach_m, trains_actor

    def compute_losses(
        self, rows: Tensor, batch_sizes: list[int], penalise_drag: bool
    ) -> Mapping[str, Tensor]:
        """Return the losses by name, for a batch from `ReplayBuffer.sample_episodes`.

        `penalise_drag` adds the cost of moving the centre of mass towards the limit of the reach.
        """
        network = self.network
        embeddings = network.embed_features(rows[:, :FEATURE_SIZE])
        hidden_states = [torch.zeros(batch_sizes[0], network.width)]
        for embedding in embeddings.split(batch_sizes):
            hidden_states.append(network.memory(embedding, hidden_states[-1][: len(embedding)]))
        prediction = network.predict(embeddings, torch.cat(hidden_states[1:]), rows[:, POSITION])
        stable_loss = binary_cross_entropy_with_logits(prediction.stable_logit, rows[:, STABLE])
        force_error_n = prediction.min_force_n - rows[:, MIN_FORCE]
        losses = {
            "stable": 8 * stable_loss,
            "centre": _compute_robust_loss(prediction.centre_of_mass_m - rows[:, CENTRE], 0.001),
            "weight": 0.3 * _compute_robust_loss(prediction.weight_n / rows[:, WEIGHT] - 1, 0.03),
            "min_force": 0.5 * _compute_robust_loss(force_error_n, 0.03 * self._span_n),
        }
        if self._trains_actor:
            lift_indices = torch.repeat_interleave(torch.tensor(batch_sizes))
            position_m, force_n = prediction.next_position_m, prediction.next_force_n
            cost = self._compute_expected_cost(position_m, force_n, rows, lift_indices)
            # Above the maximum force the cost has no gradient, so penalise the overshoot directly.
            overshoot = (force_n - self._constraints.force_range_n[1]).relu() / self._span_n
            losses["cost"] = 0.3 * (cost + 0.05 * overshoot).mean()
            if penalise_drag:
                losses |= self._compute_detour_losses(prediction, rows, lift_indices)
            if len(batch_sizes) > 1:
                losses |= self._compute_critic_losses(
                    prediction, cost, rows, batch_sizes, penalise_drag
                )
        return losses

    def _compute_detour_losses(
        self, prediction: Prediction, rows: Tensor, lift_indices: Tensor
    ) -> dict[str, Tensor]:
        """Fit the predicted cost of each detour to the critic's, and keep `aim` from saturating.

        The detours are discrete because a small position error displaces the bar most. The cost
        therefore has a local minimum that gradient descent on the position cannot escape.
        """
        with torch.no_grad():
            candidate_costs = [
                self._compute_expected_cost(position_m, prediction.next_force_n, rows, lift_indices)
                for position_m in prediction.candidate_positions_m.T
            ]
        costs = torch.stack(candidate_costs, dim=1)
        return {
            "aim": 0.05 * (prediction.aim.abs() - 1.5).relu().mean(),
            "detour": 0.1 * (prediction.detour_costs - costs + costs[:, :1]).square().mean(),
        }

    def _compute_critic_losses(
        self,
        prediction: Prediction,
        cost: Tensor,
        rows: Tensor,
        batch_sizes: list[int],
        penalise_drag: bool,
    ) -> dict[str, Tensor]:
        """Return the acceptance loss and the TD loss, over all pairs of consecutive lifts."""
        sizes = torch.tensor(batch_sizes)
        lift_indices = torch.repeat_interleave(sizes)
        next_ids = torch.arange(batch_sizes[0], len(rows))
        previous_ids = next_ids - sizes[lift_indices[next_ids] - 1]
        position_m, force_n = rows[next_ids, POSITION], rows[next_ids, FORCE]
        critic_input = self._build_critic_input(
            position_m, force_n, rows[previous_ids], lift_indices[previous_ids]
        )
        logit, future_cost = (self.critic(critic_input) * _CRITIC_SCALE).unbind(1)
        confidence = (prediction.stable_logit[next_ids].detach() - _ACCEPT_LOGIT).sigmoid()
        accepted = confidence * rows[next_ids, STABLE]
        td_error = future_cost - DISCOUNT * cost[next_ids].detach()
        if penalise_drag:
            overreach_m = rows[:, CENTRE].abs() - self._reach_m + REACH_MARGIN_M
            overreach_m = overreach_m.clamp(0, 2 * REACH_MARGIN_M)
            drag = (overreach_m[next_ids] - overreach_m[previous_ids]).relu() / REACH_MARGIN_M
            td_error = td_error - DRAG_COST * drag
        return {
            "acceptance": binary_cross_entropy_with_logits(logit, accepted),
            "future_cost": 0.1 * ((1 - accepted) * td_error.square()).mean(),
        }

    def _compute_expected_cost(
        self, position_m: Tensor, force_n: Tensor, rows: Tensor, lift_indices: Tensor
    ) -> Tensor:
        """Return the next grip's expected cost in re-grasps: excess force, or the future cost."""
        if count_force_n := self._constraints.count_force_n:
            # Uniform noise is a differentiable approximation of rounding to gripper counts.
            force_n = force_n + count_force_n * (torch.rand_like(force_n) - 0.5)
        force_n = force_n.clamp(*self._constraints.force_range_n)
        frozen = {name: value.detach() for name, value in self.critic.named_parameters()}
        critic_input = self._build_critic_input(
            position_m.clamp(-self._reach_m, self._reach_m), force_n, rows, lift_indices
        )
        output = torch.func.functional_call(self.critic, frozen, critic_input)
        logit, future_cost = (output * _CRITIC_SCALE).unbind(1)
        success_cost = self._cost_per_n * (force_n - rows[:, MIN_FORCE]).relu()
        failure_cost = 1 + (lift_indices / DOUBLE_COST_LIFT) ** 2 + future_cost.relu()
        return torch.lerp(failure_cost, success_cost, logit.sigmoid())

    def _build_critic_input(
        self, position_m: Tensor, force_n: Tensor, previous_rows: Tensor, lift_indices: Tensor
    ) -> Tensor:
        """Return the features of a grip, relative to the ground truth after the previous lift."""
        centre_m = previous_rows[:, CENTRE]
        outwards = ((position_m - centre_m) * centre_m.sign() / 0.002).asinh()
        force_margin = (10 * (force_n - previous_rows[:, MIN_FORCE]) / self._span_n).asinh()
        scene = (
            force_n / self._span_n,
            previous_rows[:, WEIGHT],
            centre_m.abs() / 0.05,
            lift_indices / 3,
        )
        return torch.stack([outwards, force_margin, *scene], dim=1)


def _compute_robust_loss(error: Tensor, scale: float) -> Tensor:
    """Return a loss that is logarithmic in large errors, which uninformative lifts produce."""
    return (1 + (error / scale).square()).sqrt().log1p().mean()
