"""Creates a driver from the `driver` mapping of a robot file's section."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from separation.core.errors import INSTALL_HARDWARE, ConfigError
from separation.hardware.command_limiters import COMMAND_LIMITERS
from separation.hardware.devices import Actuator, Sensor
from separation.hardware.robot_config import RobotConfig

DRIVERS = {
    "hand": {"ros2_control": "separation.hardware.drivers.ros2_control:open_hand"},
    "arm": {"ur": "separation.hardware.drivers.ur:UrArm"},
    "gripper": {
        "robotiq_modbus": "separation.hardware.drivers.robotiq_modbus:RobotiqModbus",
        "robotiq_urcap": "separation.hardware.drivers.robotiq_urcap:RobotiqUrcap",
    },
    "skin": {
        "flexitac": "separation.hardware.drivers.flexitac:FlexiTac",
        "tekscan_playback": "separation.hardware.drivers.tekscan_playback:TekscanPlayback",
    },
    "gel": {"gelsight": "separation.hardware.drivers.gelsight:GelSight"},
}
"""Import strings of the bundled drivers, by section and driver name.

Each module has a `Config` for the driver's keys. Each class or factory takes `(config, section,
config_directory)`.
"""


def open_device(robot: RobotConfig, device: str, config_directory: Path) -> Any:
    """Start and return the driver of the section `device`, such as "arm".

    Relative paths are resolved against `config_directory`, the robot file's directory. An invalid
    key raises ConfigError here. An unreachable device raises DeviceError from `read`.
    """
    return prepare_device(robot, device, config_directory)()


def prepare_device(robot: RobotConfig, device: str, config_directory: Path) -> Callable[[], Any]:
    """Validate a section's `driver` without connecting, and return a factory for the driver."""
    bundled_drivers = DRIVERS.get(device, {})
    choices = " or ".join([*bundled_drivers, "your own class as package.module:Class"])
    section = getattr(robot, device)
    if section is None or not section.driver:
        raise ConfigError(f"The robot file has no {device}.driver. Add one, with name: {choices}.")
    options = dict(section.driver)
    name = options.pop("name", None)
    if isinstance(name, str) and ":" in name:
        return _prepare_custom_driver(name, options, device)
    if not isinstance(name, str) or name not in bundled_drivers:
        raise ConfigError(f"The robot file's {device}.driver.name is {name!r}. Use {choices}.")
    module_name, _, class_name = bundled_drivers[name].partition(":")
    module = import_hardware_module(module_name, f"{name} driver")
    config = module.Config.parse(options, f"The robot file's {device}.driver")
    return partial(getattr(module, class_name), config, section, config_directory)


def import_hardware_module(module_name: str, label: str) -> Any:
    """Import and return a module that needs the hardware extra. `label` names it in the error."""
    try:
        return pkgutil.resolve_name(f"{module_name}:")
    except ImportError as error:
        raise ConfigError(f"The {label} cannot load: {error}. {INSTALL_HARDWARE}") from None


def list_calibration_files(robot: RobotConfig, config_directory: Path) -> list[Path]:
    """Return the existing files that the `driver.calibration` keys of `robot` name."""
    drivers = (getattr(robot, device).driver or {} for device in robot.list_devices())
    paths = (
        config_directory / str(options["calibration"])
        for options in drivers
        if options.get("calibration")
    )
    return [path for path in paths if path.is_file()]


def _prepare_custom_driver(name: str, options: dict[str, Any], device: str) -> Callable[[], Any]:
    """Return a factory for the class `name` ("module:Class") with `options` as its arguments.

    Raises ConfigError unless the class implements the interface of `device` and accepts `options`.
    """
    try:
        driver = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"Cannot load {device}.driver {name}: {error}. "
            "Check the spelling, and install the package or put it on PYTHONPATH."
        ) from None
    interface = Actuator if device in COMMAND_LIMITERS else Sensor
    if missing := [
        method
        for method in dir(interface)
        if not method.startswith("_") and not hasattr(driver, method)
    ]:
        raise ConfigError(
            f"{name} cannot drive the {device}: it lacks {', '.join(missing)}. "
            f"Implement separation.hardware.devices.{device.capitalize()}."
        )
    try:
        inspect.signature(driver).bind(**options)
    except TypeError as error:
        raise ConfigError(
            f"The keys of {device}.driver do not fit {name}: {error}. Match them to its arguments."
        ) from None
    return partial(driver, **options)
