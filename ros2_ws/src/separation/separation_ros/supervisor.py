"""Run the nodes of the node table as processes, and stop them all when one exits."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable

from separation.ros.node_table import TRIAL, build_node_commands
from separation.trials.faults import INTERRUPTED
from separation.trials.run_config import RunConfig

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP)
"""Signals that end a run. SIGTSTP (Ctrl-Z) would otherwise leave the nodes unsupervised."""
POLL_INTERVAL_S = 0.01
TERMINATION_TIMEOUT_S = 5.0

type NodeProcesses = dict[str, subprocess.Popen[bytes]]


def run_nodes(run_config: RunConfig, on_started: Callable[[], object]) -> None:
    """Start the nodes, call `on_started`, and return when every node has exited."""
    received_signals: list[int] = []
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, lambda number, _: received_signals.append(number))
    processes: NodeProcesses = {}
    try:
        for name, command in build_node_commands(run_config).items():
            # Node output goes to stderr, because stdout is reserved for the run's result.
            processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True
            )
        on_started()
        while not received_signals and not (exits := _poll_exits(processes)):
            time.sleep(POLL_INTERVAL_S)
        if received_signals:
            run_config.record_stop_reason(*INTERRUPTED)
        else:
            record_node_exit(run_config, *exits[0])
    finally:
        _stop_nodes(run_config, processes)


def record_node_exit(run_config: RunConfig, node_name: str, return_code: int) -> None:
    """Record the first node exit as the run's stop reason, unless the trial node finished."""
    if node_name == TRIAL and return_code in (0, -signal.SIGALRM):
        return  # SIGALRM means that the trials were complete, and only the teardown timed out.
    run_config.record_stop_reason(
        f"The {node_name} node died of {signal.Signals(-return_code).name}. Launch again."
        if return_code < 0
        else f"The {node_name} node exited with status {return_code}. See its output above."
    )


def _poll_exits(processes: NodeProcesses) -> list[tuple[str, int]]:
    return [(name, p.returncode) for name, p in processes.items() if p.poll() is not None]


def _stop_nodes(run_config: RunConfig, processes: NodeProcesses) -> None:
    for process in processes.values():
        process.terminate()
    deadline_s = time.monotonic() + TERMINATION_TIMEOUT_S
    for name, process in processes.items():
        try:
            process.wait(max(deadline_s - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            run_config.record_stop_reason(f"The {name} node hung, and was killed. Launch again.")
            process.kill()
            process.wait()
