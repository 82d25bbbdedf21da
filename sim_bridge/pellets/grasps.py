"""Generation and disk cache of the grasps from which episodes start.

Grasp i is determined by (split, seed, i). A shorter set is therefore a prefix of a longer one,
and no seed makes the evaluation split share a grasp with the training split.
"""

import hashlib
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import mujoco
import numpy as np
from platformdirs import user_cache_path
from tqdm import tqdm

from separation.core.errors import ConfigError, StorageError
from separation.core.files import create_atomically
from separation.hardware.grasp import GRASP_S, WITHDRAW, sample_grasp_profile
from separation.hardware.signals import RATE_HZ, TICK_S, Array
from separation.sim_bridge.pellets.model import (
    MAX_PELLETS,
    NOMINAL,
    SimulationConfig,
    build_model_xml,
)
from separation.sim_bridge.pellets.plant import PelletPlant
from separation.sim_bridge.pellets.randomisation import Randomisation, get_nominal_values
from separation.sim_bridge.pellets.solids import Solid

Split = Literal["training", "evaluation", "validation"]
SPLIT_SIZES: dict[Split, int] = {"training": 6600, "evaluation": 3000}
CACHE_VERSION = 1
"""Increment on any change to grasp generation, to invalidate the cached grasps."""
MIN_HELD_RANGE = (4, 6)
"""Bounds on the minimum pellet count of a valid grasp, which is half of `part_capacity`."""
MAX_ATTEMPTS = 40
JITTER_M = 0.0005
_CHUNK_SIZE = 200


@dataclass(frozen=True)
class Grasps:
    layout_m: Array
    """(n, 12, 3) pellet positions before the hand closes; (n, 12, 7) poses for non-spheres."""
    zero_rad: Array
    """(n, joints) true joint angles when the hand's controller reports 0."""
    hand_rad: Array
    """(n, dofs) hand qpos after the grasp."""
    pellets_m: Array
    """As layout_m, but after the grasp, with NaN in the trailing slots for dropped pellets."""

    def __len__(self) -> int:
        return len(self.zero_rad)

    def __getitem__(self, indices: Array | slice) -> Self:
        return type(self)(*(values[indices] for values in vars(self).values()))

    @classmethod
    def from_batches(cls, chunks: Sequence[Self]) -> Self:
        return cls(
            *map(np.concatenate, zip(*(vars(chunk).values() for chunk in chunks), strict=True))
        )


def create_episode_generator(
    split: Split, seed: int, index: int, *subkeys: int
) -> np.random.Generator:
    key = (get_args(Split).index(split), index, *subkeys)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def make_grasps(
    split: Split,
    seed: int,
    indices: Sequence[int],
    threads: int = 1,
    sim_config: SimulationConfig = NOMINAL,
    randomisation: Randomisation | None = None,
) -> Grasps:
    """Simulate the grasp for each index, with a new random layout until enough pellets are held.

    Of `randomisation`, only grasp_pose_error_rad and perturbation_probability apply to a grasp.
    """
    pending, attempt = np.array(indices), 0
    chunks, order = [], []
    min_count = int(np.clip(sim_config.part_capacity / 2, *MIN_HELD_RANGE))
    while len(pending):
        generators = [
            create_episode_generator(split, seed, index, attempt) for index in pending.tolist()
        ]
        grasps = _close_hand(
            generators, threads, sim_config, min_count, randomisation or Randomisation()
        )
        is_valid = np.isfinite(grasps.pellets_m[:, min_count - 1, 0])
        chunks.append(grasps[is_valid])
        order.append(pending[is_valid])
        pending, attempt = pending[~is_valid], attempt + 1
        all_failed = len(pending) == len(indices) and attempt * len(indices) >= MAX_ATTEMPTS
        if all_failed or (len(pending) and attempt >= 5 * MAX_ATTEMPTS):
            raise ConfigError(
                f"The grasp keeps losing its parts ({sim_config.scene.part}): it seldom holds "
                f"{min_count}. Check the part's mass and friction, the hand's gains and hand.grasp."
            )
    return Grasps.from_batches(chunks)[np.argsort(np.concatenate(order))]


def load_grasps(
    split: Split,
    seed: int,
    count: int,
    threads: int = 1,
    sim_config: SimulationConfig = NOMINAL,
    randomisation: Randomisation | None = None,
) -> Grasps:
    """Return the first `count` grasps of a split, generating those that are not yet cached."""
    path = get_grasp_cache_path(split, seed, sim_config, randomisation)
    chunks = []
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as archive:
        chunks.append(Grasps(**archive))
    cached_count = sum(map(len, chunks))
    if cached_count >= count:
        return chunks[0][:count]
    with tqdm(
        total=count, initial=cached_count, desc=f"{split} grasps", leave=False, disable=None
    ) as progress_bar:
        for start in range(cached_count, count, _CHUNK_SIZE):
            indices = range(start, min(start + _CHUNK_SIZE, count))
            chunks.append(make_grasps(split, seed, indices, threads, sim_config, randomisation))
            progress_bar.update(len(chunks[-1]))
    grasps = Grasps.from_batches(chunks)
    # Ignore a failed cache write: the next run generates the grasps again.
    with suppress(StorageError), create_atomically(path) as temporary_path:
        np.savez(temporary_path, **asdict(grasps))
    return grasps


def get_grasp_cache_path(
    split: Split,
    seed: int,
    sim_config: SimulationConfig = NOMINAL,
    randomisation: Randomisation | None = None,
) -> Path:
    randomisation = randomisation or Randomisation()
    cache_key = (
        CACHE_VERSION,
        mujoco.__version__,
        build_model_xml(1, sim_config),
        sim_config.scene.hand.grasp,
        Randomisation(
            grasp_pose_error_rad=randomisation.grasp_pose_error_rad,
            perturbation_probability=randomisation.perturbation_probability,
        ),
        get_nominal_values(sim_config.scene),
    )
    digest = hashlib.sha256(repr(cache_key).encode()).hexdigest()[:12]
    return user_cache_path("separation") / f"grasps-{split}-{seed}-{digest}.npz"


def _close_hand(
    generators: list[np.random.Generator],
    threads: int,
    sim_config: SimulationConfig,
    min_count: int,
    randomisation: Randomisation,
) -> Grasps:
    poses, count, joint_count = (
        sim_config.scene.hand.grasp,
        len(generators),
        len(sim_config.fingers.motors),
    )
    layout_m = _sample_layouts(generators, sim_config.solid)
    zero_rad = np.array([randomisation.draw_pose_error_rad(g, joint_count) for g in generators])
    plant = PelletPlant(count, threads, sim_config)
    open_rad = sim_config.fingers.compute_qpos(np.array(poses.open_rad) + zero_rad)
    parameters = Randomisation().sample(generators, sim_config.scene)
    plant.reset(open_rad, layout_m, zero_rad, parameters, in_box=True)
    for tick in range(round(GRASP_S * RATE_HZ)):
        phase, target_rad = sample_grasp_profile(poses, tick / RATE_HZ)
        if phase == WITHDRAW:
            plant.enable_gravity()
        plant.advance(TICK_S, np.tile(target_rad, (count, 1)))
    contacts = plant.compute_contacts()
    held = contacts.held & ~plant.diverged[:, None]
    # Only pellets that touch the forefinger count towards min_count; others may rest on them.
    held &= contacts.touching.sum(axis=1, keepdims=True) >= min_count
    pellets_m = np.where(held[..., None], plant.pellet_poses[..., : layout_m.shape[-1]], np.nan)
    order = np.argsort(~held, axis=1, kind="stable")
    pellets_m = np.take_along_axis(pellets_m, order[..., None], axis=1)
    return Grasps(layout_m, zero_rad, plant.hand_rad.copy(), pellets_m)


def _sample_layouts(generators: list[np.random.Generator], solid: Solid) -> Array:
    """Return the MAX_PELLETS central sites of a randomly shifted and rotated hexagonal lattice.

    The parts lie flat in one layer, with jitter. For elongated parts the lattice is stretched.
    """
    length_m, diameter_m = 2 * solid.semi_axes_m
    steps = np.arange(-3, 4)
    lattice = (steps[:, None] + steps * np.exp(1j * np.pi / 3)).ravel()
    points = np.empty((len(generators), MAX_PELLETS), complex)
    for row, generator in enumerate(generators):
        shift = generator.random(2) @ [1, np.exp(1j * np.pi / 3)]
        centres = (lattice + shift) * np.exp(2j * np.pi * generator.random()) * diameter_m
        jitter = generator.normal(0, JITTER_M, (MAX_PELLETS, 2)) @ [1, 1j]
        points[row] = centres[np.argsort(np.abs(centres))[:MAX_PELLETS]] + jitter
    for _ in range(40):
        offsets = points[:, :, None] - points[:, None, :]
        distance = np.abs(offsets) + np.eye(MAX_PELLETS)
        points += (0.5 * np.maximum(1.01 * diameter_m - distance, 0) * offsets / distance).sum(
            axis=2
        )
    zeros = np.zeros(points.shape)
    if solid.is_sphere:
        return np.stack([points.real, zeros, points.imag], axis=-1)
    angles_rad = 2 * np.pi * np.array([generator.random(MAX_PELLETS) for generator in generators])
    if not solid.is_round:
        angles_rad[:] = angles_rad[:, :1]
        points = (points.real * length_m / diameter_m + 1j * points.imag) * np.exp(1j * angles_rad)
    quaternions = [np.cos(angles_rad / 2), zeros, -np.sin(angles_rad / 2), zeros]
    return np.stack([points.real, zeros, points.imag, *quaternions], axis=-1)
