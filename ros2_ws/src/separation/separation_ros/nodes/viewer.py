"""The viewer node: `python -m separation.ros.nodes.viewer RUN_DIRECTORY`.

A run ends when any of its nodes exits or hangs, but a viewer failure must not end it. The process
in the node table therefore only supervises a child process, which renders.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from separation.ros.nodes.process import init_process, logger

PERIOD_S = 0.05
LAST_FRAME_TIMEOUT_S = 1.0
NICENESS = 10
"""The viewer's nice value, which gives it about a tenth of another node's share of a busy core."""


def main() -> None:
    parent_pid, stop_signals = os.getppid(), init_process()
    supervisor_pid = os.getpid()
    child = multiprocessing.get_context("fork").Process(
        target=_run_viewer,
        args=(Path(sys.argv[1]), lambda: bool(stop_signals) or os.getppid() != supervisor_pid),
    )
    child.start()
    exit_logged = False
    while not stop_signals and os.getppid() == parent_pid:
        time.sleep(PERIOD_S)
        if not exit_logged and not stop_signals and not child.is_alive():
            exit_logged = True
            logger.warning(
                "The viewer has stopped. The run goes on, and `separation view` plays its bags."
            )
    child.terminate()
    child.join(LAST_FRAME_TIMEOUT_S)
    child.kill()
    child.join()


def _run_viewer(run_directory: Path, should_stop: Callable[[], bool]) -> None:
    from separation.ros.middleware import restrict_dds_to_loopback
    from separation.trials.run_config import RunConfig

    run_config = RunConfig.from_directory(run_directory)
    if not run_config.network:
        restrict_dds_to_loopback()
    from separation.registry import find_task
    from separation.ros.session import open_standalone_node
    from separation.ros.snapshot_subscriber import SnapshotSubscriber
    from separation.trials.message_filter import MessageFilter
    from separation.viewer.frame import compose_frame
    from separation.viewer.web_viewer import WebViewer

    renderer = find_task(run_config.robot.task).create_renderer(run_config.robot)
    with open_standalone_node("viewer", run_config.namespace) as (node, _):
        message_filter = MessageFilter(run_config.run_id, run_config.lockstep)
        subscriber = SnapshotSubscriber(
            node, run_config.robot, renderer.topics, message_filter.accept_message
        )
        web_viewer = WebViewer(renderer.camera)
        _lower_priority()
        logger.info(f"Watch at {web_viewer.url}")
        while not should_stop():
            time.sleep(PERIOD_S)
            if web_viewer.has_clients:
                web_viewer.show_frame(compose_frame(renderer, subscriber.take_snapshot()))
        if web_viewer.has_clients:
            web_viewer.show_frame(compose_frame(renderer, subscriber.take_final_snapshot()))
            time.sleep(PERIOD_S)
        web_viewer.close()


def _lower_priority() -> None:
    """Set NICENESS on every thread and on the session's autogroup, which Linux schedules first."""
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has exited, or its niceness is already higher.
            os.setpriority(os.PRIO_PROCESS, int(thread.name), NICENESS)
    if os.getsid(0) == os.getppid():  # False under `ros2 launch`, where nodes share a session.
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(NICENESS))


if __name__ == "__main__":
    main()
