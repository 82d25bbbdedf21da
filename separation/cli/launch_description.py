"""Launch descriptions that take the options and start the nodes of `separation sim` and `real`."""

from dataclasses import fields
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, OpaqueFunction
from launch.events import Shutdown
from launch_ros.actions import Node

from separation.cli.run_result import finish_run
from separation.ros.node_table import build_node_commands
from separation.ros.prepare import prepare_run
from separation.ros.supervisor import record_node_exit
from separation.trials.faults import INTERRUPTED, FaultCode
from separation.trials.options import RunOptions, from_launch_arguments, get_option_help


def build_launch_description(options_type: type[RunOptions]) -> LaunchDescription:
    descriptions = get_option_help(options_type)
    arguments = [
        DeclareLaunchArgument(field.name, default_value="", description=descriptions[field.name])
        for field in fields(options_type)
    ]
    start_nodes = OpaqueFunction(
        function=lambda context: _create_node_actions(options_type, context)
    )
    return LaunchDescription([*arguments, start_nodes])


def _create_node_actions(options_type: type[RunOptions], context: LaunchContext) -> list[Node]:
    options = from_launch_arguments(options_type, context.launch_configurations)
    run_config = prepare_run(options)
    commands = build_node_commands(run_config)
    running_nodes = set(commands)

    def create_exit_handler(name: str) -> Any:
        def handle_exit(event: Any, context: LaunchContext) -> list[EmitEvent]:
            is_first_exit = len(running_nodes) == len(commands)
            running_nodes.discard(name)
            if is_first_exit and context.is_shutdown:
                run_config.record_stop_reason(*INTERRUPTED)
            elif is_first_exit:
                record_node_exit(run_config, name, event.returncode)
                return [EmitEvent(event=Shutdown(reason=f"the {name} node exited"))]
            stop_reason = None if running_nodes else finish_run(run_config, options.json)
            if stop_reason and stop_reason.code is not FaultCode.INTERRUPTED:
                # Raise, because launch exits with a non-zero status only on an exception.
                raise RuntimeError(stop_reason.message)
            return []

        return handle_exit

    return [
        Node(
            executable=command[0],
            arguments=command[1:],
            exec_name=name,
            output="screen",
            on_exit=create_exit_handler(name),
        )
        for name, command in commands.items()
    ]
