"""Time-series plots of one trial, and their compact encoding in the HTML page."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array
from separation.policies.runtime.controller import HOLD
from separation.trials.series import Series

QUANTISATION_STEPS = 999
"""Steps into which the y range of a plot is quantised, about three per pixel."""
MAX_POINTS = 1200
MAX_GENERIC_LINES = 16
_UNITS_BY_SUFFIX = {"_m": ("mm", 1e3), "_n": ("N", 1.0), "_rad": ("rad", 1.0)}


class Line(NamedTuple):
    name: str
    """The legend entry. An empty name omits the line from the legend."""
    values: Array
    """(ticks,) in the plot's unit. NaN leaves a gap."""
    colour: int = 0
    """Index into the page's palette; 0 is black."""
    style: str = "solid"
    """One of "solid", "thin" and "dashed"."""


class Plot(NamedTuple):
    title: str
    unit: str
    lines: list[Line]


def create_generic_plots(series: Series, robot: RobotConfig, target: int | None) -> Iterator[Plot]:
    """Yield a plot of each reading, command and scalar estimate. Large arrays are summarised."""
    for topic, values in (series.readings | series.commands).items():
        columns = values.reshape(len(series), -1).T
        named_columns = {str(index): column for index, column in enumerate(columns)}
        if len(columns) > MAX_GENERIC_LINES:
            named_columns = {"min": columns.min(0), "mean": columns.mean(0), "max": columns.max(0)}
        lines = [Line(*item, colour) for colour, item in enumerate(named_columns.items(), 1)]
        yield Plot(topic, "", lines)
    yield from create_estimate_plots(series, series.estimates)


def create_estimate_plots(series: Series, names: Iterable[str]) -> Iterator[Plot]:
    """Yield a plot of each named estimate that is a scalar, with any ground truth of that name."""
    for name in names:
        if (values := series.estimates[name])[0].size == 1:
            suffix = next((suffix for suffix in _UNITS_BY_SUFFIX if name.endswith(suffix)), "")
            unit, scale = _UNITS_BY_SUFFIX.get(suffix, ("", 1.0))
            title = f"Belief: {name.removesuffix(suffix).replace('_', ' ')}"
            estimate = Line("believed", scale * values.ravel(), 1)
            yield Plot(title, unit, [estimate, *create_truth_lines(series, name, scale)])


def create_truth_lines(series: Series, name: str, scale: float = 1.0) -> list[Line]:
    """Return a dashed line of the ground truth `name`, or no line if the trial has none."""
    return [Line("truth", scale * series.truth[name], 0, "dashed")] if name in series.truth else []


def encode_plots(series: Series, plots: Iterable[Plot]) -> str:
    """Return the plots as base64 of deflated JSON. The page decodes a trial when it is opened."""
    ticks = _downsample_ticks(series)
    content = {
        "time_ms": np.rint(1e3 * series.time_s[ticks]).astype(int),
        "phases": [
            [series.time_s[tick].item(), str(series.phase[tick])]
            for tick in series.find_phase_starts()
        ],
        "plots": [_quantise_plot(plot, ticks) for plot in plots],
    }
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return base64.b64encode(zlib.compress(text, 3)).decode()


def _downsample_ticks(series: Series) -> Array:
    """Return the indices of the ticks to plot. Idle ticks get a tenth of the `MAX_POINTS` limit."""
    is_idle = series.waiting | (series.phase == HOLD)
    groups = {MAX_POINTS // 10: np.flatnonzero(is_idle), MAX_POINTS: np.flatnonzero(~is_idle)}
    samples = [ticks[:: len(ticks) // max_count + 1] for max_count, ticks in groups.items()]
    return np.unique(np.concatenate([*samples, [len(series) - 1]]))


def _quantise_plot(plot: Plot, ticks: Array) -> dict[str, Any]:
    """Return the plot with each value as a level: `low + step * level`, or -1 if not finite."""
    values = np.array([line.values[ticks] for line in plot.lines], float)
    finite = np.isfinite(values)
    low, high = (values[finite].min(), values[finite].max()) if finite.any() else (0.0, 1.0)
    step = (high - low) / QUANTISATION_STEPS or 1.0
    levels = np.where(finite, np.rint((values - low) / step), -1).astype(np.int16)
    lines = [line._asdict() | {"values": row} for line, row in zip(plot.lines, levels, strict=True)]
    return plot._asdict() | {"low": float(low), "step": float(step), "lines": lines}
