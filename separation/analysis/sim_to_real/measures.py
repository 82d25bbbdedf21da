"""`Measure`, a robot parameter to estimate from trials, and `Finding`, the result for one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from separation.core.config import Range
from separation.hardware.signals import Signals

MIN_RATIO = 0.01

Recipe = Mapping[str, Any]
"""The training options stored in a policy file, as nested dictionaries."""
Estimator = Callable[[Signals, Signals], float]
"""Computes a measure from the mean features of the recorded and of the simulated trials."""


@dataclass(frozen=True, kw_only=True)
class Measure:
    """A robot parameter, such as a sensor's gain, with its range in domain randomisation."""

    name: str
    label: str
    unit: str
    """The value's unit. × marks a ratio to simulation, which is compared on a logarithmic scale."""
    estimate: Estimator
    simulated_range: Range
    """The range that the simulator samples, in `unit`."""
    tolerance_factor: float = 1.25
    """The factor by which estimation error can take a value beyond `simulated_range`."""
    one_sided: bool = False
    """Whether only values above the range are harmful, as for noise."""
    baseline: float | None = None
    """The value of a fault-free robot, if it differs from that of lock-step simulation."""
    recipe_options: tuple[str, ...] = ()
    """Paths of the recipe ranges whose sum is the training range. An override widens the first."""
    recipe_scale: float = 1.0
    """The factor that converts a value in `unit` to the unit of `recipe_options`."""
    symmetric: bool = False
    """Whether the recipe range is symmetric about zero, and the measure is its magnitude."""
    remedy: str
    """What to check on the robot after an alarm."""

    @property
    def is_ratio(self) -> bool:
        return self.unit == "×"

    @property
    def tolerated_range(self) -> Range:
        low, high = self.simulated_range
        if self.is_ratio:
            return min(low, 1 / self.tolerance_factor), max(high, self.tolerance_factor)
        return -np.inf if self.one_sided else low, high * self.tolerance_factor


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The estimate of one measure. The field names are keys of `separation report --json`."""

    name: str
    label: str
    unit: str
    value: float
    interval_95: Range
    simulated: Range
    trained: Range | None = None
    """The training range. None if the measure has no recipe option."""
    size: float
    """The ranking score: the difference less two standard errors, divided by the tolerance."""
    differs: bool
    """Whether the difference from simulation exceeds the tolerance and is significant."""
    alarm: bool
    """Whether the value differs and its interval is not within the training range."""
    advice: str
    overrides: dict[str, Range] = field(default_factory=dict)
    """Training ranges that would include the value, keyed by their dotted path in the recipe."""


def compute_feature_ratio(numerator: Signals, denominator: Signals, name: str) -> float:
    """Return the ratio of the feature `name`, kept within `MIN_RATIO` and its reciprocal."""
    dividend, divisor = float(numerator[name]), float(denominator[name])
    floor = MIN_RATIO * max(abs(dividend), abs(divisor), 1e-12)
    return max(dividend, floor) / max(divisor, floor)


def create_max_estimator(name: str, scale: float) -> Estimator:
    """Return an estimator of `scale` times the maximum magnitude of recorded feature `name`."""
    return lambda recorded, _: float(scale * np.abs(recorded[name]).max())


def divide_range(values: Range, divisor: float) -> Range:
    return values[0] / divisor, values[1] / divisor


def get_recipe_range(recipe: Recipe, path: str) -> Range | None:
    """Return the range at the dotted `path`, or None if the recipe has none."""
    value: Any = recipe
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return (float(value[0]), float(value[1])) if value else None
