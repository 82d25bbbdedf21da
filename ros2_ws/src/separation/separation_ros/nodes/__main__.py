"""Runs one node: `python -m separation.ros.nodes NAME RUN_DIRECTORY [--ros-args ...]`."""

import gc
import os
import signal
import sys
from pathlib import Path
from pkgutil import resolve_name

from separation.ros.nodes.process import init_process

SPIN_TIMEOUT_S = 0.02
"""Maximum delay before a stop signal or the exit of the parent process is noticed."""
TEARDOWN_TIMEOUT_S = 2
"""Limit for the middleware's shutdown, after devices and bags are closed.

It is enforced by SIGALRM, which also terminates a blocked C++ call.
"""


def main() -> int:
    # Install the handlers before the slow imports, so that an early Ctrl-C prints no traceback.
    stop_signals = init_process()

    from separation.core.errors import SeparationError
    from separation.ros.middleware import restrict_dds_to_loopback
    from separation.ros.node_table import NODES, TRIAL
    from separation.trials.faults import INTERRUPTED
    from separation.trials.run_config import RunConfig

    name, run_directory, *ros_arguments = sys.argv[1:]
    run_config = RunConfig.from_directory(Path(run_directory))
    if not run_config.network:
        restrict_dds_to_loopback()

    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    def should_stop() -> bool:
        return bool(stop_signals) or os.getppid() != run_config.parent_pid

    arguments = ["--ros-args", "-r", f"__ns:={run_config.namespace}", "-r", "/clock:=clock"]
    arguments += ["-p", f"use_sim_time:={run_config.lockstep}", "--disable-external-lib-logs", "--"]
    rclpy.init(args=arguments + ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = resolve_name(NODES[name])(name, run_config)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        # Exclude the imported modules from garbage collection, which would take longer than a tick.
        gc.freeze()
        with node.resources:
            while not node.is_finished and not should_stop():
                executor.spin_once(SPIN_TIMEOUT_S)
        if name == TRIAL and not node.is_finished:
            run_config.record_stop_reason(*INTERRUPTED)
        signal.alarm(TEARDOWN_TIMEOUT_S)
        node.destroy_node()
    except SeparationError as error:
        run_config.record_stop_reason(str(error))
        return 1
    finally:
        signal.alarm(TEARDOWN_TIMEOUT_S)
        rclpy.shutdown()
    return 0


sys.exit(main())
