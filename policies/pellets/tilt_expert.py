"""A scripted expert that keeps one flat part by rotating the tilt of one pad against the other.

With two parts, each is unloaded once per revolution, so one falls. A single part carries the full
grip force throughout. The student cannot imitate the teacher on flat parts, because the teacher
reacts to parts that the skin does not sense.
"""

import numpy as np

from separation.hardware.signals import Array
from separation.policies.pellets.pad_motion import LEVER_ARM_M, TILT_AXES, compute_pad_jacobian
from separation.sim_bridge.pellets.model import SimulationConfig

TILT_RAD = 0.11
PHASE_LEAD_RAD = 0.9
"""Angle by which the commanded tilt direction leads the current one."""
SQUEEZE_FRACTION = 0.5
"""Fraction of the squeeze that is applied. With less force, a smaller tilt releases a part."""


class ScriptedTiltExpert:
    def __init__(self, sim_config: SimulationConfig) -> None:
        hand, (jacobian_m_rad, inverse_rad_m) = (
            sim_config.scene.hand,
            compute_pad_jacobian(sim_config),
        )
        pinch_rad = np.array(hand.grasp.pinch_rad)
        self._centre_rad = pinch_rad + SQUEEZE_FRACTION * (hand.grasp.squeeze_rad - pinch_rad)
        self._joints_to_tilt = jacobian_m_rad[:, TILT_AXES]
        self._tilt_to_joints = LEVER_ARM_M * inverse_rad_m[TILT_AXES]
        self._max_step_rad = hand.limits.max_step_rad

    def compute_action(self, setpoint_rad: Array) -> Array:
        """Return the action for the applied setpoints (batch, joints). It needs no clock."""
        across, along = ((setpoint_rad - self._centre_rad) @ self._joints_to_tilt).T
        angle_rad = np.arctan2(across, along) + PHASE_LEAD_RAD
        tilt_rad = TILT_RAD * np.stack([np.sin(angle_rad), np.cos(angle_rad)], axis=1)
        error_rad = self._centre_rad + tilt_rad @ self._tilt_to_joints - setpoint_rad
        return error_rad / np.abs(error_rad).max(axis=1, keepdims=True).clip(self._max_step_rad)
