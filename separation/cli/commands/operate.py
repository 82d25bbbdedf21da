"""`separation operate`: the operator's console."""

from separation.hardware.drivers.ros2_control import require_ros
from separation.ros.middleware import restrict_dds_to_loopback
from separation.trials.namespace import normalise_namespace
from separation.trials.topics import HARDWARE_NAMESPACE


def open_console(namespace: str = HARDWARE_NAMESPACE, network: bool = False) -> None:
    """Arm and stop the robot, and start and label trials, for a run in another terminal.

    Args:
        namespace: ROS namespace of the run, which the run prints when it is ready.
        network: Allow DDS traffic beyond loopback, for a run whose robot file enables that.
    """
    name = normalise_namespace(namespace)
    require_ros()
    if not network:
        restrict_dds_to_loopback()
    from separation.cli.operator_console import run_console

    run_console(name)
