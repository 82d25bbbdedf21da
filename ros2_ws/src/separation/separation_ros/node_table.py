"""The table of a run's nodes and their command lines, shared by the launch files and the CLI."""

import sys

from separation.trials.run_config import RunConfig

TRIAL = "trial"
"""Name of the trial node. The run ends when that node exits."""
NODES = {
    "simulation": "separation.ros.nodes.simulation:create_simulation_node",
    "emulator": "separation.ros.nodes.emulator:EmulatorNode",
    "cell": "separation.ros.nodes.hardware:HardwareNode",
    "policy": "separation.ros.nodes.policy:PolicyNode",
    "recorder": "separation.ros.nodes.recorder:RecorderNode",
    TRIAL: "separation.ros.nodes.order:create_trial_node",
}
_PYTHON = (sys.executable, "-P", "-m")
"""Command prefix that runs a module. -P keeps the working directory out of sys.path."""


def build_node_commands(run_config: RunConfig) -> dict[str, list[str]]:
    """Return the command line of each node that the run needs, by node name."""
    device_nodes = (
        ["simulation"]
        if run_config.source == "simulation"
        else ["cell"] + ["emulator"] * run_config.emulate
    )
    commands = {
        name: build_node_command(run_config, name)
        for name in (*device_nodes, "policy", "recorder", TRIAL)
    }
    if run_config.view:  # Its own entry point, so that a viewer error does not end the run.
        commands["viewer"] = [
            *_PYTHON,
            "separation.ros.nodes.viewer",
            str(run_config.run_directory),
        ]
    return commands


def build_node_command(run_config: RunConfig, name: str) -> list[str]:
    return [*_PYTHON, "separation.ros.nodes", name, str(run_config.run_directory)]
