"""`separation activate`: the only command that activates a gripper."""

from json import dumps
from pathlib import Path


def run_activation(robot: Path, force: bool = False, json: bool = False) -> None:
    """Activate the gripper. Its fingers move through their full stroke and drop any load.

    An active gripper is not moved unless --force is given. Stop any run that uses it first.

    Args:
        robot: The robot file.
        force: Activate an active gripper again, as required after changing fingers or fingertips.
        json: Print the result as one JSON object.
    """
    from separation.hardware.drivers.robotiq import activate_gripper
    from separation.hardware.robot_config import load_robot

    has_moved = activate_gripper(load_robot(robot), robot.parent, force=force)
    if json:
        print(dumps({"active": True, "swept": has_moved}))
    elif has_moved:
        print("The gripper is activated.")
    else:
        print("The gripper is already active. After changing its fingertips, add --force.")
