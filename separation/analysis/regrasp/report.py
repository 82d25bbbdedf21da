"""Report plots of a re-grasp trial: marker shear, tool position, gripper opening and estimates."""

from collections.abc import Iterator

import numpy as np

from separation.analysis.regrasp.measures import SIM_TO_REAL
from separation.analysis.report.plots import Line, Plot, create_estimate_plots
from separation.analysis.report.spec import ReportSpec
from separation.hardware import signals
from separation.hardware.robot_config import RobotConfig
from separation.trials.series import Series


def create_plots(series: Series, robot: RobotConfig, target: int | None) -> Iterator[Plot]:
    readings, commands = series.readings, series.commands
    if (shear_m := readings.get(signals.GEL_SHEAR)) is not None:
        along_mm, down_mm = 1e3 * shear_m.mean(axis=(1, 2)).T
        largest_mm = 1e3 * np.sqrt(np.square(shear_m).sum(axis=-1).max(axis=(1, 2)))
        lines = [Line("mean along the bar", along_mm, 1), Line("mean down", down_mm, 2)]
        yield Plot("Touch: marker shear", "mm", [Line("largest", largest_mm), *lines])
    if robot.arm and signals.ARM_POSE in readings:
        bar, lines = robot.arm.bar, []
        measured_mm = 1e3 * (readings[signals.ARM_POSE][:, :3] - bar.centre_m)
        commanded_mm = 1e3 * (commands[signals.ARM_COMMAND] - bar.centre_m)
        axes = {"along the bar": bar.direction, "height": np.array([0.0, 0.0, 1.0])}
        for colour, (name, axis) in enumerate(axes.items(), 1):
            lines.append(Line(name, measured_mm @ axis, colour))
            lines.append(Line("", commanded_mm @ axis, colour, "dashed"))
        yield Plot("Tool: measured position, and command as a dashed line", "mm", lines)
    if signals.GRIPPER_JOINTS in readings:
        measured = Line("measured", 1e3 * readings[signals.GRIPPER_JOINTS][:, 0], 1)
        commanded = Line("command", 1e3 * commands[signals.GRIPPER_COMMAND][:, 0], 0, "dashed")
        yield Plot("Gripper opening", "mm", [measured, commanded])
    yield from create_estimate_plots(series, series.estimates)


def describe_scene(robot: RobotConfig) -> str:
    assert robot.arm is not None
    return f"scene {robot.arm.bar.scene}"


REPORT = ReportSpec(
    create_plots=create_plots, describe_scene=describe_scene, sim_to_real=SIM_TO_REAL
)
