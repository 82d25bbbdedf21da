"""Plots of the re-grasp study: grip force against weight, and example shear maps."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from separation.hardware.signals import Signals
from separation.sim_bridge.regrasp.gel import MARKER_COLS, MARKER_HALF_SIZE_M, MARKER_ROWS
from separation.sim_bridge.regrasp.scenes import EVALUATION
from separation.sim_bridge.regrasp.vector_env import Attempt, RegraspEnvConfig, RegraspVectorEnv

GRASPS = {
    "Too little force": (0.0, 0.8),
    "10 mm left of the centre of mass": (-0.01, 1.3),
    "Stable": (0.0, 1.3),
    "10 mm right of the centre of mass": (0.01, 1.3),
}
"""The grasps of Figure 2: the offset in m, and the force as a multiple of the minimum force."""
ARROW_GAIN = 4


def plot_force_against_weight(
    panels: Mapping[str, Signals], env_config: RegraspEnvConfig
) -> Figure:
    """Plot each episode's final force, in rows of three panels with the last panel on the right."""
    *small_panels, last = panels
    rows = [
        [*small_panels[start : start + 3], last, last] for start in range(0, len(small_panels), 3)
    ]
    figure = Figure(figsize=(13, 5.4), dpi=80, layout="constrained")
    low_n, high_n = env_config.law.force_range_n
    for title, axes in figure.subplot_mosaic(rows, sharex=True, sharey=True).items():  # type: ignore[arg-type]
        results = panels[str(title)]
        force = (results["force_n"] - low_n) / (high_n - low_n)
        weight, success = force - results["excess_force"], results["stable"]
        axes.plot(weight[success], force[success], ".", ms=3, alpha=0.5, label="success")
        axes.plot(
            weight[~success], force[~success], "x", ms=3, mew=0.6, color="tab:red", label="failure"
        )
        axes.plot((0, 1), (0, 1), "k", lw=0.8, label="no excess force")
        axes.set_title(str(title))
        if title == last:
            axes.legend(loc="lower right")
    figure.supxlabel("Weight of the load, from 25 g (0) to 100 g (1)")
    figure.supylabel(f"Force, from {low_n:g} N (0) to {high_n:g} N (1)")
    return figure


def simulate_example_grasps(env_config: RegraspEnvConfig) -> dict[str, Attempt]:
    """Lift the same bar and load with each grasp of `GRASPS`."""
    attempts = {}
    for title, (offset_m, force_factor) in GRASPS.items():
        env = RegraspVectorEnv(env_config, 1, EVALUATION, seed=0)
        env.grip[0] = (
            env.plant.centre_of_mass_m[0] + offset_m,
            env.plant.min_force_n[0] * force_factor,
        )
        attempts[title] = env.run_attempt()
    return attempts


def plot_shear_maps(env_config: RegraspEnvConfig) -> Figure:
    figure = Figure(figsize=(6.4, 8), dpi=80, layout="constrained")
    along_mm = 1e3 * MARKER_HALF_SIZE_M[0] * np.linspace(-1, 1, MARKER_COLS)
    down_mm = 1e3 * MARKER_HALF_SIZE_M[1] * np.linspace(-1, 1, MARKER_ROWS)
    panels = figure.subplots(2, 2, sharex=True, sharey=True).flat
    for axes, (title, attempt) in zip(
        panels, simulate_example_grasps(env_config).items(), strict=True
    ):
        arrows_mm = np.moveaxis(1e3 * ARROW_GAIN * attempt.shear_m[0, -1], -1, 0)
        axes.quiver(
            along_mm, down_mm, *arrows_mm, angles="xy", scale_units="xy", scale=1, color="C0"
        )
        lift_mm, tilt_rad = 1e3 * attempt.lift_m[0], attempt.tilt_rad[0]
        axes.set_title(f"{title}\nrose {lift_mm:z.1f} mm, tilt {tilt_rad:z.3f} rad", fontsize=10)
        axes.set(xlim=(-7, 7), ylim=(9.5, -8.5), aspect="equal")
    figure.supxlabel(f"Along the bar, mm. Arrows are {ARROW_GAIN} times the markers' displacement.")
    figure.supylabel("Down, mm")
    return figure
