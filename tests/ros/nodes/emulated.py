"""Standalone device emulators in the hardware namespace, which a run treats as real devices."""

from contextlib import contextmanager

from separation.ros.node_table import build_node_command
from separation.ros.prepare import prepare_run
from separation.trials import namespace
from separation.trials.options import RealOptions
from separation.trials.run_config import RUN_CONFIG_FILE
from separation.trials.topics import HARDWARE_NAMESPACE
from tests.graph import Run, wait_until

STANDALONE_PROGRAM = """
import runpy
from separation.ros.nodes.emulator import EmulatorNode
from separation.ros.node import BaseNode

EmulatorNode.create_topic_subscription = BaseNode.create_topic_subscription
runpy.run_module("separation.ros.nodes", run_name="__main__")
"""
"""Runs the emulator node without its run-id filter, so that it serves the trials of any run."""


@contextmanager
def start_emulators(task, output_directory, robot=None):
    """Start the emulators of `task`, and yield the path of a robot file that connects to them."""
    run_config = prepare_run(
        RealOptions(task=task, emulate=True, out=output_directory, robot=robot)
    )
    namespace._claims.pop(run_config.namespace).close()
    run_config = run_config.model_copy(update={"namespace": HARDWARE_NAMESPACE})
    (run_config.run_directory / RUN_CONFIG_FILE).write_text(run_config.model_dump_json())
    command = build_node_command(run_config, "emulator")
    index = command.index("-m")
    command[index : index + 2] = ["-c", STANDALONE_PROGRAM]
    with Run(command=command):
        wait_until(run_config.emulated_robot_file.exists)
        yield run_config.emulated_robot_file
