"""Takes the options of `separation sim`; --show-args lists them."""

from launch import LaunchDescription

from separation.cli.launch_description import build_launch_description
from separation.trials.options import SimOptions


def generate_launch_description() -> LaunchDescription:
    return build_launch_description(SimOptions)
