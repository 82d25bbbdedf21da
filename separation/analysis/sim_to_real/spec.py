"""The task-specific parts of the sim-to-real analysis."""

from collections.abc import Callable
from dataclasses import dataclass

from separation.analysis.sim_to_real.measures import Finding, Measure, Recipe
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array, Signals
from separation.trials.series import Series

MIN_TICKS = 5
"""The minimum number of ticks from which a feature is computed."""


@dataclass(frozen=True, kw_only=True)
class SimToRealSpec:
    """How one task's recorded trials are compared with simulated trials."""

    extract_features: Callable[[Series, RobotConfig], Signals]
    """Reduces one trial to named statistics that depend little on the scene and the policy.

    A feature is omitted if the trial ended before the phase that it is computed from.
    """
    list_measures: Callable[[RobotConfig, Signals, Signals], list[Measure]]
    """Takes the robot and the mean features of the recorded and of the simulated trials."""
    find_input_source: Callable[[str], tuple[str, str] | None] = lambda name: None
    """Maps a policy input's name to its topic and the phase in which the policy reads it."""
    detect_defects: Callable[[Signals, Signals, Recipe], list[Finding]] = lambda *_: []
    """Returns further findings from the per-trial recorded and simulated features, not means."""
    hardware_options: tuple[str, ...] = ("robot",)
    """Recipe options that select the hardware. The retraining command repeats their values."""


def get_phase_mask(series: Series, phase: str) -> Array:
    """Return a mask (ticks,) of the ticks in `phase` that did not wait for the operator."""
    return (series.phase == phase) & ~series.waiting
