"""Editing of keys in a user's robot file, preserving its comments and keeping a backup."""

import datetime
import io
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from separation.core.config import read_yaml
from separation.core.errors import ConfigError
from separation.core.files import create_atomically, find_unused_path, write_new
from separation.hardware.robot_config import RobotConfig

Changes = Mapping[str, Any]
"""New values by dotted key, such as "arm.bar.axis"."""


def apply_robot_changes(robot: RobotConfig, changes: Changes) -> RobotConfig:
    content = robot.model_dump()
    _set_dotted_keys(content, changes)
    return RobotConfig.parse(content, "The robot file with the measured values")


def with_arm_read_only(robot: RobotConfig) -> RobotConfig:
    """Return `robot` with a UR arm set to read-only, since a control script locks the pendant."""
    is_ur = robot.arm and (robot.arm.driver or {}).get("name") == "ur"
    return apply_robot_changes(robot, {"arm.driver.read_only": True}) if is_ur else robot


def load_robot_with_changes(path: Path, changes: Changes) -> RobotConfig:
    """Load the robot file with `changes` applied in memory. Only the result must be valid."""
    content = read_yaml(path, "robot file")
    _set_dotted_keys(content, changes)
    return RobotConfig.parse(content, f"The robot file {path}").resolve_paths(path.parent)


def update_robot_file(path: Path, changes: Changes) -> Path:
    """Write `changes` to the robot file atomically, and return the path of the backup."""
    path = path.resolve()  # Replace a symlink's target, and not the symlink.
    expected = load_robot_with_changes(path, changes)
    old_bytes, new_stream, yaml = path.read_bytes(), io.BytesIO(), YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    content = yaml.load(old_bytes)
    _set_dotted_keys(content, changes)
    yaml.dump(content, new_stream)
    with create_atomically(path) as temporary_path:
        temporary_path.write_bytes(new_stream.getvalue())
        if RobotConfig.load(temporary_path, "robot file").resolve_paths(path.parent) != expected:
            raise ConfigError(f"{path} cannot be rewritten losslessly. Set the keys by hand.")
        shutil.copymode(path, temporary_path)
        backup_path = find_unused_path(
            f"{path.stem}-before-{datetime.date.today()}", path.suffix, path.parent
        )
        write_new(backup_path, old_bytes)
    return backup_path


def _set_dotted_keys(content: Any, changes: Changes) -> None:
    for key, value in changes.items():
        *parents, last = key.split(".")
        mapping = content
        for parent in parents:
            if mapping.get(parent) is None:
                mapping[parent] = {}
            mapping = mapping[parent]
        if isinstance(value, list):
            value = CommentedSeq(value)
            value.fa.set_flow_style()
        mapping[last] = value
