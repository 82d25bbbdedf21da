"""The lift trajectory of one grasp attempt, shared by the simulator and the controller."""

import math

import numpy as np

from separation.core.config import Config, Positive
from separation.hardware.signals import TICK_S, Array

OPEN, SHIFT, GRIP, LIFT, JUDGE, LOWER = "open", "shift", "grip", "lift", "judge", "lower"

LIFT_M = 0.020
LIFT_S = 2.0
JUDGE_S = TICK_S
LOWER_S = 0.8
ATTEMPT_S = LIFT_S + JUDGE_S + LOWER_S
PEAK_SPEED_M_S = LIFT_M / 2 * math.pi / LOWER_S
PEAK_ACCELERATION_M_S2 = PEAK_SPEED_M_S * math.pi / LOWER_S
SAMPLES = 11
SAMPLE_TIMES_S = np.linspace(0.0, LIFT_S, SAMPLES)
MAX_REGRASPS = 10

SHEAR_SAMPLES = "lift/shear"
"""A policy's input: (11, 8, 6, 2) marker displacement in m, at SAMPLE_TIMES_S."""
APPLIED_GRIP = "lift/grip"
"""A policy's input: (2,) grasp location along the bar in m, and commanded force per pad in N."""


def interpolate_half_cosine(fraction: float) -> float:
    """Map `fraction`, clipped to [0, 1], to [0, 1] with zero slope at both ends."""
    return (1 - math.cos(math.pi * min(max(fraction, 0.0), 1.0))) / 2


def compute_height_command_m(time_s: float) -> float:
    """Return the height command at `time_s` in an attempt: lift, pause for evaluation, lower.

    The command leads the trajectory by one tick, to compensate for the servo's delay.
    """
    lookahead_s = time_s + TICK_S
    lowered = interpolate_half_cosine((lookahead_s - LIFT_S - JUDGE_S) / LOWER_S)
    return LIFT_M * (interpolate_half_cosine(lookahead_s / LIFT_S) - lowered)


class GripConstraints(Config):
    """The range and resolution of grip force in a policy's training, stored in its metadata."""

    force_range_n: tuple[Positive, Positive]
    count_force_n: Positive | None = None
    """Force change per gripper position count; None if the force is continuous."""
    force_tolerance: float = 0.0
    """Largest relative error between true and commanded force in training."""

    def get_initial_grip(self) -> Array:
        """Return an episode's first (location in m, force in N): bar centre, mid-range force."""
        return self.project_grip(np.array([0.0, np.mean(self.force_range_n)]), reach_m=0.0)

    def project_grip(self, grip: Array, reach_m: float) -> Array:
        """Return the feasible (location in m, force in N) nearest to each `grip` (..., 2)."""
        force_n = np.clip(grip[..., 1], *self.force_range_n)
        if self.count_force_n:
            force_n = np.floor(force_n / self.count_force_n + 0.5) * self.count_force_n
        return np.stack([np.clip(grip[..., 0], -reach_m, reach_m), force_n], axis=-1)
