"""Plots of the pellet study. `runs` maps a legend label to one policy's evaluation result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from separation.hardware.signals import TICK_S
from separation.policies.pellets.baseline.evaluate import EXAMPLE_TICKS
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS

Runs = Mapping[str, Mapping[str, Any]]


def plot_success_rates(runs: Runs) -> Figure:
    """Plot the paper's Figure 5, with 95 % intervals and the published rates as diamonds."""
    figure = Figure(figsize=(10, 3.8), dpi=80, layout="constrained")
    axes, width, published_points = figure.subplots(), 0.85 / len(runs), []
    for index, (label, run) in enumerate(runs.items()):
        shift = (index - (len(runs) - 1) / 2) * width
        cells = run["targets"].values()
        rates = 100 * np.array([cell["success_rate"] for cell in cells])
        error_bars = np.abs(100 * np.array([cell["interval_95"] for cell in cells]).T - rates)
        positions = [int(target) + shift for target in run["targets"]]
        axes.bar(positions, rates, 0.9 * width, yerr=error_bars, color=f"C{index}", label=label)
        published_points += [
            (int(t) + shift, 100 * r) for t, r in run["published"].items() if t in run["targets"]
        ]
    axes.plot(*zip(*published_points, strict=True), "D", color="white", mec="k", label="published")
    axes.set(xticks=TARGET_COUNTS, xlabel="Pellets to keep", ylabel="Success, %", ylim=(0, 100))
    figure.legend(loc="outside right upper")
    return figure


def plot_contact_maps(runs: Runs) -> Figure:
    """Plot the paper's Figure 6: each estimator's true contact maps above its estimates."""
    examples = {label: run["example"] for label, run in runs.items() if "example" in run}
    figure = Figure(figsize=(8, 2.7 * len(examples)), dpi=80, layout="constrained")
    panels = figure.subplots(2 * len(examples), len(EXAMPLE_TICKS))
    row_labels = [(label, source) for label in examples for source in ("true", "estimated")]
    for row, (label, source) in zip(panels, row_labels, strict=True):
        row[0].set_ylabel(f"{label}\n{source}")
        for axes, frame in zip(row, examples[label], strict=True):
            axes.imshow(frame[source], cmap="magma", vmin=0, vmax=0.6, origin="lower")
            axes.set(xticks=[], yticks=[])
            axes.text(0.04, 0.86, frame[f"{source}_count"], color="cyan", transform=axes.transAxes)
    for axes, tick in zip(panels[0], EXAMPLE_TICKS, strict=True):
        axes.set_title(f"{tick * TICK_S:g} s")
    figure.supxlabel("The forefinger's pad, with the count in the corner", fontsize=10)
    return figure


def plot_learning_curves(runs: Runs) -> Figure:
    figure = Figure(figsize=(10, 3.4), dpi=80, layout="constrained")
    panels = figure.subplots(1, len(TARGET_COUNTS), sharey=True)
    for axes, target in zip(panels, TARGET_COUNTS, strict=True):
        for index, (label, run) in enumerate(runs.items()):
            if rows := [row for row in run["curve"] if f"success_{target}" in row]:
                points = [(row["steps"] / 1e6, 100 * row[f"success_{target}"]) for row in rows]
                axes.plot(*zip(*points, strict=True), color=f"C{index}", label=label)
        axes.set(title=f"Keep {target}", xlabel="Million steps", ylim=(0, 100))
    panels[0].set_ylabel("Success in training, %")
    lines = {line.get_label(): line for axes in panels for line in axes.lines}
    figure.legend(handles=list(lines.values()), loc="outside right upper")
    return figure
