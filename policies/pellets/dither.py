"""A small circular motion of one pad against the other, which is added to every action.

At rest, one pellet between two taxels gives the same reading as two pellets. Rolling it by a
millimetre resolves the ambiguity.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from separation.hardware.signals import TICK_S, Array
from separation.policies.pellets.pad_motion import SLIDE_AXES, compute_pad_jacobian
from separation.sim_bridge.pellets.model import SimulationConfig

PERIOD_TICKS = 12
RADIUS_M = 0.0042
"""Radius of the commanded circle. A pellet rolls at most half as far."""
MAX_SPEED_FRACTION = 0.65
"""Largest fraction of a joint's speed limit that the dither uses."""
CLOCK_FEATURE_SIZE = 3


class CircularDither(nn.Module):
    """Computes the dither action for a tick. It is zero until `configure_motion` is called."""

    slide_actions: Tensor
    """(2, joints): the actions that slide the thumb across and along the pad at dither speed."""

    def __init__(self, joint_count: int) -> None:
        super().__init__()
        self.register_buffer("slide_actions", torch.zeros(2, joint_count))

    def configure_motion(self, sim_config: SimulationConfig) -> None:
        """Set the motion for a hand and part. It is zero for a flat part, which would slide off."""
        actions = _compute_slide_actions(sim_config) * sim_config.solid.can_roll
        self.slide_actions.copy_(torch.from_numpy(actions))

    def forward(self, tick: Tensor) -> tuple[Tensor, Tensor]:
        """Return the action and the clock features (cosine, sine, time) for `tick` (batch, 1)."""
        angle_rad = tick * (2 * math.pi / PERIOD_TICKS)
        phase = torch.cat([angle_rad.cos(), angle_rad.sin()], dim=1)
        return phase @ self.slide_actions, torch.cat([phase, (tick / 15).clamp(max=2) - 1], dim=1)


def _compute_slide_actions(sim_config: SimulationConfig) -> Array:
    """Return two actions that slide the pads without changing their gap or tilt at the pinch."""
    _, inverse_rad_m = compute_pad_jacobian(sim_config)
    speed_m_s = 2 * math.pi * RADIUS_M / (PERIOD_TICKS * TICK_S)
    actions = inverse_rad_m[SLIDE_AXES] * speed_m_s / sim_config.scene.hand.limits.max_speed_rad_s
    peaks = np.abs(actions).max(axis=1, keepdims=True)
    return actions * MAX_SPEED_FRACTION / peaks.clip(MAX_SPEED_FRACTION)
