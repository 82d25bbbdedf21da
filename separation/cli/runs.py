"""Execution of a run from the command line, and its exit status."""

from importlib import import_module

from separation.cli.main import EXIT_INTERRUPTED
from separation.core.errors import SeparationError
from separation.ros.prepare import prepare_run
from separation.ros.supervisor import run_nodes
from separation.trials.faults import Fault, FaultCode
from separation.trials.options import RunOptions
from separation.trials.run_config import RunConfig


def run_trials(options: RunOptions) -> int:
    """Run the trials that `options` describe, print the result, and return the exit status."""
    execute_run(run_config := prepare_run(options))
    from separation.cli.run_result import finish_run

    return get_exit_status(finish_run(run_config, options.json))


def execute_run(run_config: RunConfig) -> None:
    """Run the nodes until they exit. The slow import of `run_result` overlaps their start-up."""
    run_nodes(run_config, on_started=lambda: import_module("separation.cli.run_result"))


def get_exit_status(stop_reason: Fault | None) -> int:
    """Return the status of a complete or interrupted run. Raise any other `stop_reason`."""
    if not stop_reason:
        return 0
    if stop_reason.code is FaultCode.INTERRUPTED:
        return EXIT_INTERRUPTED
    raise SeparationError(stop_reason.message)
