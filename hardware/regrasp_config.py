"""Access to the robot file sections that the re-grasp task requires."""

from separation.core.errors import ConfigError
from separation.hardware.bar_config import ArmWithBarConfig
from separation.hardware.gel_config import GelConfig
from separation.hardware.gripper_config import GripperConfig
from separation.hardware.robot_config import RobotConfig


def get_regrasp_sections(robot: RobotConfig) -> tuple[ArmWithBarConfig, GripperConfig, GelConfig]:
    """Return the arm, gripper and gel sections. Raises ConfigError if one is missing."""
    if robot.arm is None or robot.gripper is None or robot.gel is None:
        missing = [name for name in ("arm", "gripper", "gel") if name not in robot.list_devices()]
        raise ConfigError(
            f"The regrasp task needs {' and '.join(missing)} in the robot file. "
            "Start from the bundled regrasp.yaml."
        )
    return robot.arm, robot.gripper, robot.gel
