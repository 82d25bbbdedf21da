"""The objects to be lifted, and the sampling of one episode's parameters."""

from dataclasses import dataclass, replace

import numpy as np

from separation.core.config import Range
from separation.core.errors import ConfigError
from separation.hardware.signals import Array
from separation.sim_bridge.regrasp.gel import PAD_HALF_SIZE_M

EVALUATION, TRAINING = 0, 1
"""Split ids. Each seeds its own sequence of episodes, so the splits are disjoint."""

BAR_KG = 0.00525

WALL_GAP_M = 0.001


@dataclass(frozen=True, kw_only=True)
class Load:
    """A block that slides along the body, and stops at its ends or at a neighbour in its lane."""

    mass_kg: Range
    length_m: Range
    height_m: float
    friction: Range
    lane: int = 0


@dataclass(frozen=True, kw_only=True)
class Scene:
    size_m: tuple[float, float, float]
    """Length, width and height of the body that is gripped."""
    body_kg: float
    floor_m: float
    """Height above the table of the surface that the loads slide on."""
    loads: tuple[Load, ...]
    start_within_m: float
    """Maximum initial distance of a load's centre from the body's centre."""
    matched_force_n: Range
    """Matched forces of the lightest and heaviest load. Their span is the unit of excess force."""
    gel_stiffness_n_m: Range
    """Shear stiffness of one pad."""
    pad_friction: Range
    force_gain: Range = (1.0, 1.0)
    contact_error_n: float = 0.0
    """Maximum force error that results from an uncertain contact position of the pads."""
    marker_gain: Range = (0.9, 1.1)
    marker_noise_m: Range = (2e-6, 8e-6)

    @property
    def reach_m(self) -> float:
        return self.size_m[0] / 2 - PAD_HALF_SIZE_M[0]


def compute_matched_force_n(total_kg: Array | float) -> Array:
    """Return the paper's reference force: linear from 0.10 N (25 g load) to 0.35 N (100 g)."""
    return 0.10 + (np.asarray(total_kg) - BAR_KG - 0.025) * (0.25 / 0.075)


def _compute_matched_range_n(load: Load) -> Range:
    low, high = compute_matched_force_n(BAR_KG + np.array(load.mass_kg)).round(4).tolist()
    return low, high


_BLOCK = Load(mass_kg=(0.025, 0.1), length_m=(0.015, 0.04), height_m=0.02, friction=(0.11, 0.17))
_HEAVY_BLOCK = replace(_BLOCK, mass_kg=(0.025, 0.3))
_NUT = Load(mass_kg=(0.01, 0.01), length_m=(0.017, 0.017), height_m=0.008, friction=(0.11, 0.35))
_WEIGHT = replace(_NUT, mass_kg=(0.05, 0.05), length_m=(0.02, 0.02), height_m=0.02)

_BAR = Scene(
    size_m=(0.22, 0.03, 0.03),
    body_kg=BAR_KG,
    floor_m=0.03,
    loads=(_BLOCK,),
    start_within_m=0.089,
    matched_force_n=_compute_matched_range_n(_BLOCK),
    gel_stiffness_n_m=(800.0, 1200.0),
    pad_friction=(1.5, 1.5),
)
_HEAVY_BAR = replace(
    _BAR,
    loads=(_HEAVY_BLOCK,),
    matched_force_n=_compute_matched_range_n(_HEAVY_BLOCK),
    # A shear modulus of 50 kPa, over a pad of 320 mm² and 4 mm thick, gives 4,000 N/m.
    gel_stiffness_n_m=(3000.0, 5000.0),
    pad_friction=(1.0, 1.5),
    force_gain=(0.75, 1.25),
    contact_error_n=0.5,
)
# body_kg is assumed: the paper does not give the empty box's mass.
_BOX = replace(_HEAVY_BAR, size_m=(0.2, 0.065, 0.04), body_kg=0.04, floor_m=0.002)


def _create_box_scene(nut_count: int, *other_loads: Load) -> Scene:
    return replace(
        _BOX, loads=(*other_loads, *(replace(_NUT, lane=i % 3 - 1) for i in range(nut_count)))
    )


SCENES = {
    "bar": _BAR,
    "heavy-bar": _HEAVY_BAR,
    "box-a": _create_box_scene(8),
    "box-b": _create_box_scene(10),
    "box-c": _create_box_scene(12),
    "box-d": _create_box_scene(14),
    "box-e": _create_box_scene(15, _WEIGHT),
}


def find_scene(name: str) -> Scene:
    if name not in SCENES:
        raise ConfigError(f"There is no scene {name!r}. Choose one of: {', '.join(SCENES)}.")
    return SCENES[name]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Sampled parameters of one episode. Each array has one value per load."""

    mass_kg: Array
    length_m: Array
    friction: Array
    position_m: Array
    gel_stiffness_n_m: float
    pad_friction: float
    force_gain: float
    contact_error_n: float
    marker_gain: float
    marker_noise_m: float


def draw_layout(scene: Scene, split: int, seed: int, index: int) -> Layout:
    rng = np.random.default_rng([split, seed, index])
    bounds = np.array([(load.mass_kg, load.length_m, load.friction) for load in scene.loads])
    mass_kg, length_m, friction = rng.uniform(bounds[..., 0], bounds[..., 1]).T
    lanes = np.array([load.lane for load in scene.loads])
    position_m = np.zeros(len(lanes))
    for lane in np.unique(lanes):
        # Distribute the free length randomly, so that no two loads in a lane overlap.
        lengths_m = length_m[lanes == lane]
        half_m = min(scene.size_m[0] / 2 - WALL_GAP_M, scene.start_within_m + lengths_m.min() / 2)
        gaps_m = np.sort(rng.uniform(0, 2 * half_m - lengths_m.sum(), len(lengths_m)))
        position_m[lanes == lane] = gaps_m + lengths_m.cumsum() - lengths_m / 2 - half_m
    return Layout(
        mass_kg=mass_kg,
        length_m=length_m,
        friction=friction,
        position_m=position_m,
        gel_stiffness_n_m=rng.uniform(*scene.gel_stiffness_n_m),
        pad_friction=rng.uniform(*scene.pad_friction),
        force_gain=rng.uniform(*scene.force_gain),
        contact_error_n=scene.contact_error_n * rng.uniform(-1, 1),
        marker_gain=rng.uniform(*scene.marker_gain),
        marker_noise_m=rng.uniform(*scene.marker_noise_m),
    )
