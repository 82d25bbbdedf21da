"""Report plots of a pellet trial: taxel forces, hand joints and the estimated pellet count."""

from collections.abc import Iterator

import numpy as np

from separation.analysis.pellets.measures import SIM_TO_REAL
from separation.analysis.report.plots import Line, Plot, create_estimate_plots, create_truth_lines
from separation.analysis.report.spec import ReportSpec
from separation.hardware.hand_model import BUNDLED_HAND
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import HAND_JOINTS, HAND_TARGET, SKIN_TAXELS, Array
from separation.policies.pellets.verdict import COUNT, DONE, UNSURE, WRONG
from separation.trials.series import Series


def create_plots(series: Series, robot: RobotConfig, target: int | None) -> Iterator[Plot]:
    readings = series.readings
    if (taxels_n := readings.get(SKIN_TAXELS)) is not None:
        lines = [
            Line(f"taxels of row {row}" * (column == 0), taxels_n[:, row, column], row + 1, "thin")
            for row, column in np.ndindex(taxels_n.shape[1:])
        ]
        yield Plot("Touch", "N", [*lines, Line("sum", taxels_n.sum(axis=(1, 2)))])
    if robot.hand and HAND_JOINTS in readings:
        lines = []
        for index, name in enumerate(robot.hand.joint_names):
            lines.append(Line("", readings[HAND_JOINTS][:, index], index + 1, "thin"))
            lines.append(Line(name, readings[HAND_TARGET][:, index], index + 1))
        yield Plot("Joints: setpoint, and measured angle as a thin line", "rad", lines)
    for name, values in series.estimates.items():
        if name == COUNT and values.ndim == 2:
            yield from _create_count_plots(series, values, target)
        else:
            yield from create_estimate_plots(series, [name])


def _create_count_plots(series: Series, probabilities: Array, target: int | None) -> Iterator[Plot]:
    """Yield the expected count and P(count = target), from `probabilities` (ticks, counts)."""
    lines = [Line("expected count", probabilities @ np.arange(probabilities.shape[1]), 1)]
    if target is not None:
        lines.append(Line("target", np.full(len(series), target), 3, "thin"))
    yield Plot("Belief: parts held", "", lines + create_truth_lines(series, COUNT))
    if target is not None and target < probabilities.shape[1]:
        line = Line("", probabilities[:, target], 1)
        yield Plot("Belief: probability of the target count", "", [line])


def describe_scene(robot: RobotConfig) -> str:
    model = robot.hand.model if robot.hand else None
    return f"{robot.part} in {model.file if model else BUNDLED_HAND}"


REPORT = ReportSpec(
    create_plots=create_plots,
    describe_scene=describe_scene,
    sim_to_real=SIM_TO_REAL,
    verdicts=(DONE, UNSURE, WRONG),
)
