"""The Jacobian of the thumb pad's pose relative to the forefinger pad, at the pinch pose."""

import numpy as np

from separation.hardware.signals import Array
from separation.sim_bridge.pellets.model import SimulationConfig

SLIDE_AXES, TILT_AXES = [0, 2], [3, 4]
"""Indices into a relative pose, each across and along the finger. Index 1 is the pad gap."""
LEVER_ARM_M = 0.03
"""Converts a tilt to metres: the displacement of a point at this distance from the axis."""


def compute_pad_jacobian(sim_config: SimulationConfig) -> tuple[Array, Array]:
    """Return the transposed Jacobian (joints, 5) in m/rad, and its pseudoinverse (5, joints)."""
    step_rad = 1e-5

    def compute_pose_m(joints_rad: Array) -> Array:
        centres_m, axes = sim_config.fingers.compute_pad_poses(joints_rad)
        tilt_m = LEVER_ARM_M * (axes[1, :, 1] @ axes[0])[::2]
        return np.concatenate([(centres_m[1] - centres_m[0]) @ axes[0], tilt_m])

    pinch_rad = np.array(sim_config.scene.hand.grasp.pinch_rad)
    poses_m = [compute_pose_m(pinch_rad + step_rad * unit) for unit in np.eye(len(pinch_rad))]
    jacobian_m_rad = (np.array(poses_m) - compute_pose_m(pinch_rad)) / step_rad
    return jacobian_m_rad, np.linalg.pinv(jacobian_m_rad, rcond=0.01)


def compute_pad_basis(sim_config: SimulationConfig) -> Array:
    """Return unit joint motions (joints, joints): one for each pad axis, then the null space.

    A hand that cannot move the five axes independently gets the identity.
    """
    jacobian_m_rad, inverse_rad_m = compute_pad_jacobian(sim_config)
    joint_count, axis_count = jacobian_m_rad.shape
    if not np.allclose(inverse_rad_m @ jacobian_m_rad, np.eye(axis_count), atol=1e-6):
        return np.eye(joint_count)
    basis = np.vstack([inverse_rad_m, np.linalg.svd(jacobian_m_rad.T)[2][axis_count:]])
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)
