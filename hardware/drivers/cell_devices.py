"""Validates and opens the drivers of all devices in a robot file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from separation.hardware.drivers.registry import list_calibration_files, prepare_device
from separation.hardware.drivers.ros2_control import find_ros2_control_config, require_ros
from separation.hardware.robot_config import RobotConfig


def check_devices(robot: RobotConfig, config_directory: Path) -> list[Path]:
    """Validate every `driver` section without connecting, and return the calibration files."""
    _prepare_devices(robot, config_directory)
    return list_calibration_files(robot, config_directory)


@contextmanager
def open_cell_devices(robot: RobotConfig, config_directory: Path) -> Iterator[dict[str, Any]]:
    """Yield the drivers by section name. Neither opening nor closing them moves an actuator."""
    with ExitStack() as stack:
        devices = {}
        for name, open_driver in _prepare_devices(robot, config_directory).items():
            devices[name] = open_driver()
            stack.callback(devices[name].close)
        yield devices


def _prepare_devices(robot: RobotConfig, config_directory: Path) -> dict[str, Callable[[], Any]]:
    if find_ros2_control_config(robot):
        require_ros()
    return {name: prepare_device(robot, name, config_directory) for name in robot.list_devices()}
