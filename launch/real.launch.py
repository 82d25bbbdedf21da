"""Takes the options of `separation real`; --show-args lists them."""

from launch import LaunchDescription

from separation.cli.launch_description import build_launch_description
from separation.trials.options import RealOptions


def generate_launch_description() -> LaunchDescription:
    return build_launch_description(RealOptions)
