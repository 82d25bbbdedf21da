"""`separation pinch`: find a hand's grasp from its model, and write it into the robot file."""

from json import dumps
from pathlib import Path

from separation.cli.output import print_table


def configure_grasp(robot: Path, json: bool = False) -> None:
    """Set hand.grasp to the pose in which the pads are parallel and one part's thickness apart.

    The robot does not move. Joint limits that the robot file lacks are taken from the model.

    Args:
        robot: The robot file. A backup is saved beside it.
        json: Print the result as one JSON object.
    """
    from separation.commissioning.pinching import find_pinch
    from separation.commissioning.robot_edit import update_robot_file
    from separation.core.config import expand_user_path

    path = expand_user_path(robot)
    pinch = find_pinch(path)
    backup_path = update_robot_file(path, pinch.changes)
    if json:
        print(dumps({"robot": str(path), "previous": str(backup_path), **vars(pinch)}))
        return
    poses = [pinch.changes[f"hand.grasp.{pose}_rad"] for pose in ("open", "pinch", "squeeze")]
    rows = zip(pinch.joint_names, *poses, strict=True)
    header = ["Joint", "Open, rad", "Pinch", "Squeeze"]
    print_table([header, *([name, *(f"{angle:.4f}" for angle in row)] for name, *row in rows)])
    print(f"\n{pinch.summary}\nUpdated {path}. Its earlier content is in {backup_path.name}.")
