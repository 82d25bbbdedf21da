"""The re-grasp task's check of the first readings of a live trial."""

from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import ARM_POSE, Signals
from separation.hardware.start_pose import check_yaw


def check_start_readings(robot: RobotConfig, readings: Signals) -> None:
    """Raise DeviceError if the tool's yaw differs from `arm.bar.tool_yaw_deg`.

    The controller does not check this, because replay must accept recorded trials whose robot
    file has no such key.
    """
    if robot.arm and ARM_POSE in readings:
        check_yaw(readings[ARM_POSE], robot.arm)
