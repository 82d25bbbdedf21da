"""The drivers that `--emulate` runs in place of those that the robot file configures."""

from separation.hardware.drivers.ros2_control import ROS2_CONTROL
from separation.hardware.robot_config import RobotConfig
from separation.sim_bridge.emulators.registry import select_emulated_driver
from separation.trials.run_config import DriverReplacement


def substitute_emulated_drivers(
    robot: RobotConfig,
) -> tuple[RobotConfig, dict[str, DriverReplacement]]:
    """Return `robot` with the drivers that will run, and by device those whose name changed."""
    sections, replacements = {}, {}
    for device in robot.list_devices():
        section = getattr(robot, device)
        if not section.driver:
            continue
        if device == "hand":
            driver = {"name": ROS2_CONTROL}
        else:
            driver = select_emulated_driver(device, section.driver)
        sections[device] = section.model_copy(update={"driver": driver})
        if (configured := str(section.driver.get("name"))) != driver["name"]:
            replacements[device] = DriverReplacement(configured=configured, actual=driver["name"])
    return robot.model_copy(update=sections), replacements
