"""Bootstrap comparison of the features of recorded trials with those of simulated trials."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from separation.analysis.report.spec import load_sim_to_real_spec
from separation.analysis.sim_to_real.measures import Finding, Measure, Recipe, get_recipe_range
from separation.core.config import Range
from separation.core.statistics import Z_95
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array, Signals

RESAMPLE_COUNT = 200
SIGNIFICANCE_SIGMAS = 3.3
"""Significance threshold in standard errors: 0.1 % false alarms per measure, under 1 % in all."""
OVERRIDE_MARGIN = 1.1
"""The factor by which an override exceeds the interval, so that the estimate is well inside it."""


def compare_features(
    recorded_trials: Sequence[Signals],
    simulated_trials: Sequence[Signals],
    robot: RobotConfig,
    recipe: Recipe,
) -> list[Finding]:
    """Return a finding for each measure whose features exist: alarms first, then by size."""
    spec, rng = load_sim_to_real_spec(robot.task), np.random.default_rng(0)
    simulated = _stack_features(simulated_trials)
    recorded = {k: rows for k, rows in _stack_features(recorded_trials).items() if k in simulated}

    def resample_means(source: Signals, size_of: Signals) -> list[Signals]:
        means = {name: _bootstrap_means(source[name], len(size_of[name]), rng) for name in recorded}
        return [{name: means[name][i] for name in recorded} for i in range(RESAMPLE_COUNT)]

    reference_samples = resample_means(simulated, simulated)
    recorded_samples = resample_means(recorded, recorded)
    null_samples = resample_means(simulated, recorded)
    means = [{k: rows.mean(axis=0) for k, rows in side.items()} for side in (recorded, simulated)]
    findings = []
    for measure in spec.list_measures(robot, *means):
        try:
            value = measure.estimate(*means)
        except KeyError:  # No trial reached the feature's phase, or the policy lacks that sensor.
            continue
        bootstrap_values, null_values = (
            np.array(list(map(measure.estimate, samples, reference_samples)))
            for samples in (recorded_samples, null_samples)
        )
        findings.append(_create_finding(measure, value, bootstrap_values, null_values, recipe))
    findings += spec.detect_defects(recorded, simulated, recipe)
    return sorted(findings, key=lambda finding: (finding.alarm, finding.size), reverse=True)


def _stack_features(trials: Sequence[Signals]) -> Signals:
    """Return each feature with a leading axis over the trials that have it."""
    names = dict.fromkeys(name for trial in trials for name in trial)
    return {name: np.array([trial[name] for trial in trials if name in trial]) for name in names}


def _bootstrap_means(rows: Array, sample_size: int, rng: np.random.Generator) -> Array:
    """Return `RESAMPLE_COUNT` means, each of `sample_size` rows drawn with replacement."""
    counts = rng.multinomial(sample_size, np.full(len(rows), 1 / len(rows)), RESAMPLE_COUNT)
    return np.tensordot(counts / sample_size, rows, 1)


def _create_finding(
    measure: Measure, value: float, bootstrap_values: Array, null_values: Array, recipe: Recipe
) -> Finding:
    """Test `value` against the measure's tolerance, its standard error and the training range.

    `bootstrap_values` are estimates from resampled recorded trials. `null_values` are estimates
    from equally many simulated trials, and so show the distribution for a fault-free robot.
    """
    transform: Any = np.log if measure.is_ratio else np.asarray
    inverse: Any = np.exp if measure.is_ratio else float
    # Use the simulated standard error as a lower bound, since a small sample can underestimate it.
    standard_error = max(transform(bootstrap_values).std(), transform(null_values).std())
    baseline = transform(null_values).mean() if measure.baseline is None else measure.baseline
    difference = transform(value) - baseline
    tolerance = abs(transform(measure.tolerated_range[int(difference > 0)]) - baseline)
    differs = bool(abs(difference) > max(tolerance, SIGNIFICANCE_SIGMAS * standard_error))
    low, high = (float(inverse(transform(value) + z * standard_error)) for z in (-Z_95, Z_95))
    # Clip at 0, except for delays (the measures with an explicit baseline), which can be negative.
    low = max(low, 0.0) if measure.baseline is None else low
    trained = _get_training_range(measure, recipe)
    is_covered = trained and (measure.one_sided or trained[0] <= low) and high <= trained[1]
    alarm = differs and not is_covered
    return Finding(
        name=measure.name,
        label=measure.label,
        unit=measure.unit,
        value=value,
        interval_95=(low, high),
        simulated=measure.simulated_range,
        trained=trained,
        size=float(max(abs(difference) - 2 * standard_error, abs(difference) / 10) / tolerance),
        differs=differs,
        alarm=alarm,
        advice=measure.remedy,
        overrides=_compute_overrides(measure, low, high, recipe) if alarm else {},
    )


def _get_training_range(measure: Measure, recipe: Recipe) -> Range | None:
    """Return the range in the measure's unit: the simulator's default if the recipe omits it."""
    ranges = [get_recipe_range(recipe, path) for path in measure.recipe_options]
    if not (ranges and all(ranges)):
        return measure.simulated_range if ranges else None
    low, high = np.sum(np.array(ranges), axis=0) / measure.recipe_scale
    return 0.0 if measure.symmetric else float(low), float(high)


def _compute_overrides(
    measure: Measure, low: float, high: float, recipe: Recipe
) -> dict[str, Range]:
    """Return the measure's first recipe range, widened to include the interval `low` to `high`."""
    if not measure.recipe_options:
        return {}
    path, scale = measure.recipe_options[0], measure.recipe_scale
    lower, upper = get_recipe_range(recipe, path) or (v * scale for v in measure.simulated_range)
    upper = max(upper, _round_to_two_digits(high * scale * OVERRIDE_MARGIN, math.ceil))
    if measure.is_ratio:
        lower = min(lower, _round_to_two_digits(low * scale / OVERRIDE_MARGIN, math.floor))
    return {path: (-upper if measure.symmetric else lower, upper)}


def _round_to_two_digits(value: float, rounding: Callable[[float], int]) -> float:
    step = 10 ** (math.floor(math.log10(value)) - 1)
    return float(f"{rounding(value / step) * step:.3g}")
