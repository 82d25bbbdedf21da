"""Selects and creates the emulators for the devices of a robot file."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from separation.hardware.drivers.actuator import LINK_TIMEOUT_S
from separation.hardware.drivers.registry import import_hardware_module
from separation.hardware.robot_config import RobotConfig, Timeouts
from separation.sim_bridge.emulators.base import Emulator
from separation.sim_bridge.world import World

EMULATORS = {
    "skin": {"flexitac": "FlexiTacEmulator"},
    "gel": {"gelsight": "GelSightEmulator"},
    "arm": {"ur": "UrEmulator"},
    "gripper": {"robotiq_modbus": "RobotiqModbusEmulator", "robotiq_urcap": "RobotiqUrcapEmulator"},
}
"""Emulator class names by section and driver name, which is also the module name.

The first entry of a section is used for any driver that is not listed.
"""

_FORWARDED_KEYS = (
    "timeout_s",
    "lookahead_s",
    "gain",
    "max_lag_m",
    "max_tracking_error_m",
    "force_limit_n",
)
"""The control parameters copied from the robot file. Keys that address hardware are dropped."""


def select_emulated_driver(device: str, driver: dict[str, Any]) -> dict[str, Any]:
    """Return the name and the forwarded keys of the driver that runs in place of `driver`."""
    if str(driver.get("name")) not in EMULATORS[device]:
        return {"name": next(iter(EMULATORS[device]))}
    return {key: driver[key] for key in ("name", *_FORWARDED_KEYS) if key in driver}


def build_emulators(
    robot: RobotConfig, world: World, lock: AbstractContextManager[Any], calibration_directory: Path
) -> dict[str, Emulator]:
    """Return an emulator, not yet started, for each section of `robot` except the hand.

    Entering an emulator's context starts it. A touch sensor's emulator then writes a new
    calibration file for its driver into `calibration_directory`.
    """
    emulators = {}
    for device in (device for device in robot.list_devices() if device in EMULATORS):
        section, class_names = getattr(robot, device), EMULATORS[device]
        forwarded = select_emulated_driver(device, section.driver or {})
        name = forwarded.pop("name")
        emulator_class = getattr(
            import_hardware_module(f"{__package__}.{name}", f"{name} emulator"), class_names[name]
        )
        options = {"count_m": section.count_m} if device == "gripper" else {}
        options |= {"gel": section} if device == "gel" else {}
        emulator = emulators[device] = emulator_class(world, lock, **options)
        emulator.calibration_directory = calibration_directory
        if device in ("arm", "gripper"):
            # Extend the link timeout by as much as the robot file extends timeouts.reading_s.
            extra_timeout_s = max(robot.timeouts.reading_s - Timeouts().reading_s, 0.0)
            emulator.driver_overrides["timeout_s"] = LINK_TIMEOUT_S + extra_timeout_s
        emulator.driver_overrides |= forwarded
    return emulators
