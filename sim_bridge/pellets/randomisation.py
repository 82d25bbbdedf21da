"""Domain randomisation. The ranges are the paper's, except those marked as assumed.

They apply to the bundled hand and pellet. For another hand or part, the gain and friction ranges
are multiplied by the ratio of the robot file's nominal value to the bundled one.
"""

import math
from dataclasses import dataclass, fields

import numpy as np

from separation.core.config import Range
from separation.core.errors import ConfigError
from separation.hardware.pellet_config import PelletSceneConfig, load_bundled_scene_config
from separation.hardware.signals import Array

DomainParameters = dict[str, Array]
"""Sampled values by Randomisation field name, each of shape (num_envs, size)."""


@dataclass(frozen=True, kw_only=True)
class Randomisation:
    """Ranges (low, high) of the domain parameters, each sampled uniformly once per episode."""

    joint_offset_rad: Range = (-0.04, 0.04)
    joint_noise_rad: Range = (0.02, 0.02)
    """Standard deviation of every joint reading."""
    gain_nm_rad: Range = (4.8, 5.2)
    damping_nm_s_rad: Range = (0.26, 0.33)
    parasitic_stiffness_nm_rad: Range = (15.0, 35.0)
    base_friction_nm: Range = (0.01, 0.03)
    """Static friction of every driven joint except the most distal one of each finger."""
    tip_friction_nm: Range = (0.03, 0.05)
    """Static friction of the most distal driven joint of each finger."""
    lateral_friction: Range = (0.8, 1.5)
    spinning_friction: Range = (0.0, 0.2)
    """Torsional friction coefficient, in units of the pellet radius."""
    rolling_friction: Range = (0.0, 0.1)
    """Rolling friction coefficient, in units of the pellet radius."""
    pad_stiffness_n_m: Range = (1500.0, 4500.0)
    """Contact stiffness of a pad under one pellet. Assumed: about that of the skin at 1.5 N."""
    skin_shift_m: Range = (-0.00025, 0.00025)
    skin_turn_deg: Range = (-2.3, 2.3)
    skin_elasticity_pa_m: Range = (100e6, 500e6)
    skin_scale_per_n: Range = (70.0, 100.0)
    taxel_scale_offset_per_n: Range = (-7.5, 7.5)
    taxel_offset: Range = (-2.5, 2.5)
    """Offset of each taxel, in raw sensor counts."""
    taxel_noise: Range = (0.0, 2.5)
    """Standard deviation of each taxel reading, in raw sensor counts."""
    sensor_delay_s: Range = (0.0, 0.015)
    """Sensor latency. Assumed; with command_delay_s it covers the measured ROS latency."""
    command_delay_s: Range = (0.0, 0.010)
    """Command latency. Assumed."""
    grasp_pose_error_rad: Range = (-0.01, 0.01)
    """Offset of each joint from its commanded pose, sampled once per grasp. Assumed."""
    skin_crosstalk: Range = (0.0, 0.0)
    """Fraction of a taxel's reading that is replaced by the mean of its four neighbours."""
    skin_creep_fraction: Range = (0.0, 0.0)
    """Fraction of a change in force that lags by skin_creep_time_s."""
    skin_creep_time_s: Range = (0.3, 0.3)
    """Time constant of the creep."""
    skin_hysteresis_n: Range = (0.0, 0.0)
    """Half-width of the hysteresis band between force and reading."""
    skin_response_exponent: Range = (1.0, 1.0)
    """A force f reads 0.4 N × (f / 0.4 N) to this power."""
    skin_threshold_n: Range = (0.0, 0.0)
    """Activation threshold: lower readings are 0. A threshold of 0 is disabled."""
    gravity_tilt_deg: Range = (0.0, 0.0)
    """Rotation of gravity about the normal of the pads, after the grasp."""
    backlash_rad: Range = (0.0, 0.0)
    """Travel that a joint's setpoint loses at each reversal."""
    perturbation_probability: Range = (1.0, 1.0)
    """Probability that grasp_pose_error_rad and all later ranges replace their defaults."""

    def __post_init__(self) -> None:
        for name, (low, high) in vars(self).items():
            minimum = -math.inf if name in _SIGNED else 0
            if not (minimum <= low <= high and math.isfinite(high - low)):
                rule = "" if name in _SIGNED else ", not negative"
                raise ConfigError(
                    f"{name} is {low} to {high}; give finite bounds in rising order{rule}."
                )
            if name in _FRACTIONS and high > 1:
                raise ConfigError(f"{name} is {low} to {high}; give bounds from 0 to 1.")

    def sample(
        self, generators: list[np.random.Generator], scene: PelletSceneConfig | None = None
    ) -> DomainParameters:
        """Sample one episode per generator, so that no episode depends on the batch size."""
        names = [field.name for field in fields(self) if field.name not in _PERTURBATIONS]
        scene = scene or load_bundled_scene_config()
        sizes = [_get_parameter_sizes(scene).get(name, 1) for name in names]
        uniform = np.array([generator.random(sum(sizes)) for generator in generators])
        parameters = {}
        for name, samples in zip(
            names, np.split(uniform, np.cumsum(sizes)[:-1], axis=1), strict=True
        ):
            low, high = getattr(self, name)
            parameters[name] = low + (high - low) * samples
        bundled_values = get_nominal_values(load_bundled_scene_config())
        for name, value in get_nominal_values(scene).items():
            parameters[name] *= value / bundled_values[name]
        return parameters | self._draw_perturbations(generators)

    def draw_pose_error_rad(self, generator: np.random.Generator, joint_count: int) -> Array:
        """Draw the offset (joint_count,) of each joint for one grasp."""
        return generator.uniform(*self._select_ranges(generator).grasp_pose_error_rad, joint_count)

    def _draw_perturbations(self, generators: list[np.random.Generator]) -> DomainParameters:
        values = []
        for generator in generators:
            ranges = self._select_ranges(generator)
            values.append([_draw_value(getattr(ranges, name), generator) for name in _PER_EPISODE])
        return dict(zip(_PER_EPISODE, np.array(values, float).T[..., None], strict=True))

    def _select_ranges(self, generator: np.random.Generator) -> "Randomisation":
        """Return these ranges with perturbation_probability, and otherwise the defaults."""
        probability = _draw_value(self.perturbation_probability, generator)
        return self if probability == 1 or generator.random() < probability else _DEFAULTS


def _draw_value(bounds: Range, generator: np.random.Generator) -> float:
    """Draw uniformly from `bounds`. Equal bounds do not advance `generator`."""
    low, high = bounds
    return low if low == high else generator.uniform(low, high)


_PER_EPISODE = (
    "skin_crosstalk",
    "skin_creep_fraction",
    "skin_creep_time_s",
    "skin_hysteresis_n",
    "skin_response_exponent",
    "skin_threshold_n",
    "gravity_tilt_deg",
    "backlash_rad",
)
_PERTURBATIONS = ("grasp_pose_error_rad", *_PER_EPISODE, "perturbation_probability")
_FRACTIONS = ("skin_crosstalk", "skin_creep_fraction", "perturbation_probability")
_SIGNED = (
    "grasp_pose_error_rad",
    "gravity_tilt_deg",
    "joint_offset_rad",
    "skin_shift_m",
    "skin_turn_deg",
    "taxel_scale_offset_per_n",
    "taxel_offset",
)
_DEFAULTS = Randomisation()


def _get_parameter_sizes(scene: PelletSceneConfig) -> dict[str, int]:
    """Return the number of values per episode of each parameter that is not a scalar."""
    joints, taxels = len(scene.hand.joint_names), scene.skin.rows * scene.skin.cols
    return {
        "joint_offset_rad": joints,
        "gain_nm_rad": joints,
        "damping_nm_s_rad": joints,
        "parasitic_stiffness_nm_rad": joints,
        "base_friction_nm": joints - 2,
        "tip_friction_nm": 2,
        # Forefinger, thumb, pellets.
        "lateral_friction": 3,
        "spinning_friction": 3,
        "rolling_friction": 3,
        "pad_stiffness_n_m": 2,
        "skin_shift_m": 2,
        "taxel_scale_offset_per_n": taxels,
        "taxel_offset": taxels,
    }


def get_nominal_values(scene: PelletSceneConfig) -> dict[str, float]:
    """Return the scene's nominal value for each parameter whose range scales with it."""
    return {
        "gain_nm_rad": scene.hand.limits.stiffness_nm_rad,
        "damping_nm_s_rad": scene.model.damping_nm_s_rad,
        "parasitic_stiffness_nm_rad": scene.model.parasitic_stiffness_nm_rad,
        "base_friction_nm": scene.model.friction_nm,
        "tip_friction_nm": scene.model.tip_friction_nm,
        "lateral_friction": scene.part.friction,
    }
