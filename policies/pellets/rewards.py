"""The default reward functions. `--STAGE.reward` names a custom one with the same signature."""

from torch import Tensor

from separation.policies.pellets.config import PpoStageConfig, RefinementConfig
from separation.policies.pellets.controller import GOAL
from separation.policies.training.algorithm import Tensors

BURST_DECAY = 0.75
"""A pair of drops counts towards a burst by this factor to the power of the ticks between them."""
MAX_BURST_SURPLUS = 3
"""Drops that leave more surplus pellets than this are not penalised."""


def shaped_reward(ticks: Tensors, stage: PpoStageConfig) -> Tensor:
    """Return each action's reward (ticks, episodes). docs/training.md lists the keys of `ticks`."""
    reward = ticks["success"] + stage.drop_reward * ticks["dropped"]
    reward += stage.tick_reward * ticks["right_count"]
    # Scale down unless the count is correct, to discourage keeping surplus pellets on the skin.
    observability = ticks["felt"] * (0.2 + 0.8 * ticks["right_count"])
    # Reward the action's component along the dither, or the policy learns to cancel the dither.
    dither_action, action = ticks["circle"], ticks["action"].clamp(-1, 1)
    alignment = (action * dither_action).sum(-1) / dither_action.square().sum(-1).clamp(min=1e-9)
    reward += stage.feel_reward * observability * (0.7 + 0.3 * alignment.clamp(-1, 1))
    reward -= stage.early_penalty * ticks["early"] + stage.stray_penalty * ticks["strayed"]
    if "chances" in ticks:
        # The exponent is high because the verdict `done` needs a probability near 1.
        true_count_probability = ticks["chances"].gather(2, ticks["count"][..., None])[..., 0]
        reward += stage.certainty_reward * true_count_probability**6
    return reward


def compute_refinement_reward(ticks: Tensors, stage: RefinementConfig) -> Tensor:
    """Return `shaped_reward` with a bonus for a confident success and a cost on bursts of drops."""
    confidence = ticks["chances"].gather(2, ticks["verified_count"][..., None])[..., 0]
    reward = shaped_reward(ticks, stage)
    reward += stage.confidence_reward * ticks["success"] * confidence**30

    count = ticks["count"].float()
    drop_counts = (count[:-1] - count[1:]).clamp(min=0)
    is_near_goal = count[1:] <= ticks[GOAL][1:, :, 0] + MAX_BURST_SURPLUS
    recent_drop_count = count.new_zeros(count.shape[1])
    for tick, drop_count in enumerate(drop_counts):
        pair_count = drop_count * (recent_drop_count + (drop_count - 1) / 2)
        reward[tick] -= stage.burst_penalty * pair_count * is_near_goal[tick]
        recent_drop_count = BURST_DECAY * (recent_drop_count + drop_count)
    return reward
