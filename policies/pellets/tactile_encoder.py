"""A network that estimates the pellet count and contact map from the last 0.6 s of taxel forces.

It needs far more pellet arrangements than the simulator can produce, so it has its own supervised
loss on augmented rollouts: contact points are rotated, shifted and rendered on a resampled skin.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from separation.hardware.signals import SKIN_TAXELS, TICK_S, Array
from separation.policies.pellets.dither import PERIOD_TICKS
from separation.policies.training.algorithm import Tensors
from separation.policies.training.layers import create_mlp
from separation.sim_bridge.pellets import skin
from separation.sim_bridge.pellets.model import MAX_PELLETS, SimulationConfig
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.skin import MAP_POINTS
from separation.sim_bridge.pellets.skin_response import SkinResponse

TACTILE_FRAME_COUNT = PERIOD_TICKS
COUNT_CLASSES, MAP_CELLS = MAX_PELLETS + 1, MAP_POINTS**2
TAXEL_KNEE_N = 0.2
"""Forces above this are compressed, because contact position matters more than force."""
DETECTION_MARGIN_M, MIN_DETECTABLE_FORCE_N = 0.00125, 0.02
"""Detection limits. A pellet further outside the skin's edge, or with less force, does not affect
the taxels."""
SHIFT_STD_M = 0.0015
EPISODES_PER_BATCH, WINDOWS_PER_BATCH = 64, 1280


class TactileEncoder(nn.Module):
    def __init__(self, sim_config: SimulationConfig) -> None:
        super().__init__()
        self._sim_config, grid = sim_config, sim_config.scene.skin
        input_size = 2 * TACTILE_FRAME_COUNT * grid.rows * grid.cols
        self.network = create_mlp(input_size, 256, 256, 192, COUNT_CLASSES + MAP_CELLS)

    def forward(self, taxels_n: Tensor) -> Tensor:
        """Return scaled count and map probabilities for `taxels_n` (batch, frames, taxels)."""
        count_logits, map_logits = self._compute_logits(taxels_n)
        return torch.cat([2 * count_logits.softmax(-1), 4 * map_logits.sigmoid()], dim=-1)

    def compute_losses(self, rollout: Tensors, randomisation: Randomisation) -> Tensors:
        """Return the count and map losses on a newly augmented batch from `rollout`."""
        generator = np.random.default_rng(int(torch.randint(2**62, ())))
        episode_count = rollout["observation_mask"].shape[1]
        env_ids = generator.permutation(episode_count)[:EPISODES_PER_BATCH].tolist()
        mask, points_m, forces_n = (
            rollout[name][:, env_ids].cpu().numpy()
            for name in ("observation_mask", "contact_points_m", "contact_forces_n")
        )
        sim_config = self._sim_config
        if sim_config.solid.is_sphere:
            points_m = _transform_points(points_m, generator)
            masked_n = forces_n * mask[..., None]
            taxels_n = _render_taxels(points_m, masked_n, randomisation, generator, sim_config)
        else:  # Rendering other shapes is too slow, so their recorded readings are only mirrored.
            recorded_n = rollout[SKIN_TAXELS][:, env_ids].cpu().numpy()
            points_m, taxels_n = _mirror_readings(points_m, recorded_n, generator)

        ticks, episodes = generator.choice(np.argwhere(mask), WINDOWS_PER_BATCH).T
        window_ticks = (ticks[:, None] + np.arange(1 - TACTILE_FRAME_COUNT, 1)).clip(0)
        points_m, forces_n = points_m[ticks, episodes], forces_n[ticks, episodes]
        limit_m = sim_config.compute_skin_half_size_m(DETECTION_MARGIN_M).astype(np.float32)
        detectable = (np.abs(points_m) < limit_m).all(axis=2) & (forces_n > MIN_DETECTABLE_FORCE_N)
        windows, true_count, true_map = (
            torch.as_tensor(values, device=rollout["observation_mask"].device)
            for values in (
                taxels_n[window_ticks, episodes[:, None]],
                detectable.sum(axis=1),
                skin.compute_contact_map(points_m, detectable, sim_config),
            )
        )
        losses = compute_estimator_losses(*self._compute_logits(windows), true_count, true_map)
        return {f"reader_{name}": loss for name, loss in losses.items()}

    def _compute_logits(self, taxels_n: Tensor) -> tuple[Tensor, Tensor]:
        flattened_n = taxels_n.flatten(1)
        features = torch.cat([compress_forces(flattened_n) - 0.7, 3 * flattened_n], dim=1)
        count_logits, map_logits = self.network(features).split([COUNT_CLASSES, MAP_CELLS], dim=1)
        # Offset the map logits, because most cells of the contact map are empty.
        return count_logits, map_logits - 3


def compress_forces(taxels_n: Tensor) -> Tensor:
    """Map forces to the range -4 to 4, with half of the range used below `TAXEL_KNEE_N`."""
    return 4 * taxels_n / (taxels_n.abs() + TAXEL_KNEE_N)


def compute_estimator_losses(
    count_logits: Tensor, map_logits: Tensor, true_count: Tensor, true_map: Tensor
) -> Tensors:
    """Return the weighted cross-entropy losses `count` and `map`."""
    true_map = true_map.clamp(max=1).view_as(map_logits)
    return {
        "count": 0.5 * functional.cross_entropy(count_logits, true_count),
        "map": 10 * functional.binary_cross_entropy_with_logits(map_logits, true_map),
    }


def _transform_points(points_m: Array, generator: np.random.Generator) -> Array:
    """Apply one random rotation and shift per episode to `points_m` (ticks, episodes, 12, 2)."""
    shape = (points_m.shape[1], 1)
    rotation = np.exp(2j * np.pi * generator.random(shape)).astype(np.complex64)
    shift_m = generator.normal(0, SHIFT_STD_M, (*shape, 2)).astype(np.float32)
    rotated_m = np.ascontiguousarray(points_m).view(np.complex64) * rotation[..., None]
    return rotated_m.view(np.float32) + shift_m


def _mirror_readings(
    points_m: Array, taxels_n: Array, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Return the contact points and flattened taxels, each axis mirrored with probability 0.5."""
    column_sign, row_sign = generator.choice([-1, 1], 2).tolist()
    mirrored_n = taxels_n[..., ::row_sign, ::column_sign].reshape(*taxels_n.shape[:2], -1)
    return points_m * np.array([column_sign, row_sign], np.float32), mirrored_n


def _render_taxels(
    points_m: Array,
    forces_n: Array,
    randomisation: Randomisation,
    generator: np.random.Generator,
    sim_config: SimulationConfig,
) -> Array:
    """Return noisy readings (ticks, episodes, taxels), with new skin parameters per episode."""
    tick_count, episode_count, slot_count = forces_n.shape
    episode_parameters = randomisation.sample([generator] * episode_count, sim_config.scene)
    parameters = {
        name: np.tile(values.astype(np.float32), (tick_count, 1))
        for name, values in episode_parameters.items()
        if name.startswith(("skin", "taxel"))
    }
    true_n = skin.compute_taxel_forces_n(
        points_m.reshape(-1, slot_count, 2),
        forces_n.reshape(-1, slot_count),
        parameters,
        sim_config,
    )
    noise = generator.standard_normal(parameters["taxel_offset"].shape, np.float32)
    measured_n = skin.measure_taxels_n(true_n, parameters, noise)
    response = SkinResponse(episode_count, *true_n.shape[1:])
    frames_n = [
        response.filter_readings(frame_n, TICK_S, episode_parameters)
        for frame_n in np.split(measured_n, tick_count)
    ]
    return np.array(frames_n, np.float32).reshape(tick_count, episode_count, -1)
