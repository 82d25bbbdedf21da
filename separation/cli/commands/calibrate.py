"""`separation calibrate`: measure a sensor or the cell, and update the robot file."""

import os
from json import dumps
from pathlib import Path
from typing import Literal

import tyro

from separation.core.errors import ConfigError


def calibrate_component(
    part: tyro.conf.Positional[Literal["skin", "gel", "cell"]],
    robot: Path,
    tare: bool = False,
    marker_pitch_m: float | None = None,
    json: bool = False,
) -> None:
    """Calibrate the skin, the gel or the cell, step by step.

    A sensor gets a new calibration file beside the robot file. The robot file is updated, and a
    backup is saved beside it. Only `cell` causes motion: the gripper's, after a confirmation.

    Args:
        part: skin: orientation, zero offset and force scale. gel: marker rest positions and
            orientation. cell: table height, the bar's position and axis, and the contact opening.
        robot: The robot file.
        tare: Repeat only the unloaded measurement of the skin or the gel.
        marker_pitch_m: Smaller spacing of the gel's marker grid; not needed for a GelSight Mini.
        json: Print the result as one JSON object.
    """
    from separation.cli.terminal_operator import TerminalOperator
    from separation.commissioning import sensor_calibration as sensors
    from separation.commissioning.robot_edit import update_robot_file
    from separation.hardware.robot_config import load_robot
    from separation.registry import find_task

    if tare and part == "cell":
        raise ConfigError("Only the skin and the gel can be tared. Leave out --tare.")
    if marker_pitch_m is not None and (part != "gel" or tare):
        raise ConfigError("--marker-pitch-m is for a full calibration of the gel. Leave it out.")
    robot_config, operator = load_robot(robot), TerminalOperator()
    arguments = robot_config, robot.parent, operator
    if not os.access(robot, os.W_OK) or not os.access(robot.parent, os.W_OK):
        raise ConfigError(
            f"Cannot write {robot} or its directory. Copy it to a writable directory."
        )
    if part == "cell":
        task = find_task(robot_config.task)
        if task.cell_calibration is None:
            raise ConfigError(
                f"The task {task.name} has no cell calibration. Calibrate its skin or gel instead."
            )
        changes = task.load_component("cell_calibration")(*arguments)
    elif part == "skin":
        changes = sensors.tare_skin(*arguments) if tare else sensors.calibrate_skin(*arguments)
    elif tare:
        changes = sensors.tare_gel(*arguments)
    else:
        changes = sensors.calibrate_gel(*arguments, marker_pitch_m)
    # Print before saving, so that a write error does not lose the measurement.
    lines = "\n".join(f"{key}: {dumps(value)}" for key, value in changes.items())
    (operator.show_message if json else print)(lines)
    backup_path = update_robot_file(robot, changes)
    if json:
        print(dumps({"robot": str(robot), "previous": str(backup_path), "changes": changes}))
    else:
        print(f"\nUpdated {robot}. Its earlier content is in {backup_path.name}.")
