"""Config and factory of the ros2_control hand driver. The driver itself is in the ROS layer."""

import os
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from pydantic import Field

from separation.core import config as core_config
from separation.core.errors import ConfigError
from separation.hardware.devices import Hand
from separation.hardware.robot_config import HandConfig, RobotConfig

ROS2_CONTROL = "ros2_control"
MAX_DOMAIN_ID = 231
"""Largest ROS_DOMAIN_ID at which the discovery ports of 64 loopback peers stay within 65535."""
_ABSOLUTE_TOPIC_PATTERN = r"^(/[A-Za-z_][A-Za-z0-9_]*)+$"


class Config(core_config.Config):
    joint_states: str = Field(default="/joint_states", pattern=_ABSOLUTE_TOPIC_PATTERN)
    commands: str = Field(pattern=_ABSOLUTE_TOPIC_PATTERN)
    """The controller's Float64MultiArray topic, such as /impedance_controller/commands."""
    command_order: tuple[str, ...] | None = None
    """Joint order of the command array, for a controller without a `joints` parameter."""
    network: bool = False
    """Allow DDS traffic beyond loopback. Any host in the DDS domain can then move the robot."""


def require_ros() -> None:
    """Raise ConfigError unless rclpy is installed and ROS_DOMAIN_ID is valid."""
    if find_spec("rclpy") is None:
        raise ConfigError(
            "This needs ROS 2. Source it, or run pip install -e '.[ros]' in the checkout."
        )
    domain_id = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not (domain_id.isascii() and domain_id.isdecimal() and int(domain_id) <= MAX_DOMAIN_ID):
        raise ConfigError(
            f"ROS_DOMAIN_ID is {domain_id!r}. Set it to a number from 0 to {MAX_DOMAIN_ID}."
        )


def find_ros2_control_config(robot: RobotConfig) -> Config | None:
    """Return the parsed `hand.driver` of `robot`, or None unless it names this driver."""
    options = dict((robot.hand and robot.hand.driver) or {})
    if options.pop("name", None) != ROS2_CONTROL:
        return None
    return Config.parse(options, "The robot file's hand.driver")


def uses_network(robot: RobotConfig) -> bool:
    """Return whether `robot` sets `hand.driver.network`, which allows DDS beyond loopback."""
    config = find_ros2_control_config(robot)
    return config is not None and config.network


def open_hand(config: Config, hand: HandConfig, config_directory: Path) -> Hand:
    """Start the driver's ROS node, restricted to loopback unless `config.network` is set."""
    if not config.network:
        resolve_name("separation.ros.middleware:restrict_dds_to_loopback")()
    return resolve_name("separation.ros.hand:Ros2ControlHand")(config, hand)
