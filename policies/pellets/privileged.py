"""The privileged simulator state that the teacher and critic read, scaled to about unit size."""

import numpy as np

from separation.hardware.signals import Array, Signals
from separation.sim_bridge.pellets.fingers import PAD_HALF_THICKNESS_M
from separation.sim_bridge.pellets.plant import Contacts
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS, PelletVectorEnv

PELLET_FEATURE_SIZE = 12
PAD_POSE_SIZE = 5


def get_hand_feature_size(joint_count: int) -> int:
    return 26 + 3 * joint_count


def compute_privileged_state(env: PelletVectorEnv, goals: Array) -> Signals:
    """Return `hand` (n, features), `pellets` (n, 12, 12), the mask `held` (n, 12) and `pad_pose`.

    `pad_pose` (n, 5) is the thumb pad's two slides and two tilts, and the grip force.
    """
    plant, contacts, parameters = env.plant, env.contacts, env.parameters
    held = contacts.held
    count = held.sum(axis=1, keepdims=True)
    surplus = count - goals[:, None]

    on_forefinger_m, on_thumb_m = contacts.on_pads_m[:, 0], contacts.on_pads_m[:, 1]
    resting_m = PAD_HALF_THICKNESS_M + plant.sim_config.solid.thickness_m / 2
    points_m = contacts.points_m
    centre_m = (points_m * held[..., None]).sum(axis=1, keepdims=True) / count.clip(1)[..., None]
    pellets = [
        points_m / 0.007,
        on_thumb_m[..., ::2] / 0.007,
        (points_m - centre_m) / 0.005,
        ((on_forefinger_m[..., 1:2] - resting_m) / 0.001).clip(-3, 3),
        ((on_thumb_m[..., 1:2] + resting_m) / 0.001).clip(-3, 3),
        np.sqrt(contacts.force_n[..., None].clip(0) / 0.3),
        contacts.on_face[..., None],
        (plant.pellet_velocities[..., 0:3:2] / 0.03).clip(-3, 3),
    ]

    to_forefinger = plant.pad_axes[:, 0].transpose(0, 2, 1)
    thumb_m = to_forefinger @ (plant.pad_positions_m[:, 1] - plant.pad_positions_m[:, 0])[..., None]
    thumb_axes = to_forefinger @ plant.pad_axes[:, 1]
    joints_rad = plant.get_joints_rad()
    hand = [
        (joints_rad - env.hand.grasp.pinch_rad) / 0.1,
        (env.applied_rad - joints_rad) / 0.03,
        parameters["joint_offset_rad"] / 0.04,
        (thumb_m[..., 0] - [0, 2 * resting_m, 0]) / [0.007, 0.002, 0.007],
        thumb_axes[:, [0, 2, 0], [1, 1, 2]] / 0.1,
        plant.pad_axes[:, 0, 2, :2] / 0.2,
        centre_m[:, 0] / 0.005,
        contacts.force_n.sum(axis=1, keepdims=True) / 1.5,
        goals[:, None] == (*TARGET_COUNTS, max(TARGET_COUNTS) + 1),
        surplus.clip(0, 3) == np.arange(4),
        surplus / 5,
        np.maximum(parameters["lateral_friction"][:, :2], parameters["lateral_friction"][:, 2:])
        - 1.2,
        np.maximum(parameters["rolling_friction"][:, :2], parameters["rolling_friction"][:, 2:])
        / 0.1,
        parameters["tip_friction_nm"] / 0.01 - 4,
    ]
    pad_pose = [
        thumb_m[:, ::2, 0] / 0.0035,
        thumb_axes[:, ::2, 1] / 0.033,
        contacts.force_n.sum(axis=1, keepdims=True) / 0.75 - 3,
    ]
    return {
        "pad_pose": np.concatenate(pad_pose, axis=1, dtype=np.float32),
        "hand": np.concatenate(hand, axis=1, dtype=np.float32),
        "pellets": np.concatenate(pellets, axis=2, dtype=np.float32),
        "held": held,
    }


def compute_verified_count(contacts: Contacts, target_counts: Array) -> Array:
    """Return the held count if there is a surplus, and otherwise the count on the forefinger.

    It equals the target count only for a success, whereas the held count includes loose pellets.
    """
    held_count = contacts.held.sum(axis=1)
    return np.where(held_count > target_counts, held_count, contacts.touching.sum(axis=1))


def compute_observability(contacts: Contacts) -> Array:
    """Return how well the skin senses the held pellets: the average of mean and minimum score.

    A pellet scores 1 with at least 0.35 N and 3.25 mm inside the skin's edge, and 0 from 2.75 mm
    outside it.
    """
    reach_m = contacts.sim_config.compute_skin_half_size_m(0.00275)
    position_weight = ((reach_m - np.abs(contacts.points_m)) / 0.006).clip(0, 1)
    observability = (
        position_weight[..., 0] * position_weight[..., 1] * (contacts.force_n / 0.35).clip(0, 1)
    )
    mean = observability.sum(axis=1) / contacts.held.sum(axis=1).clip(1)
    return ((mean + observability.min(axis=1, where=contacts.held, initial=1)) / 2).astype(
        np.float32
    )
