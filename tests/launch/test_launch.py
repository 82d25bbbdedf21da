"""The launch files under ROS's own launch system, wherever that is installed."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.graph import Run, wait_until, write_relaxed_timeout_config
from tests.small_disk import mount_small_disk

pytest.importorskip("launch_ros")

LAUNCH_DIRECTORY = Path(__file__).parents[2] / "launch"
ROS2_LAUNCH = [
    sys.executable,
    "-P",
    "-c",
    "import sys; from ros2launch.api import launch_a_launch_file as launch; "
    "sys.exit(launch(launch_file_path=sys.argv[1], launch_file_arguments=sys.argv[2:]))",
]


def start_launch(name, output_directory, *arguments, prefix=()):
    common_arguments = (
        f"out:={output_directory}",
        f"robot:={write_relaxed_timeout_config(output_directory)}",
    )
    environment = os.environ | {"ROS_LOG_DIR": str(output_directory / "log")}
    keywords = {"command": ROS2_LAUNCH, "env": environment, "start_new_session": True}
    return Run(
        LAUNCH_DIRECTORY / f"{name}.launch.py",
        *common_arguments,
        *arguments,
        prefix=prefix,
        **keywords,
    )


@pytest.mark.parametrize(("name", "flag"), [("sim", "lockstep"), ("real", "emulate")])
def test_launch_runs_trials_and_exits(name, flag, tmp_path):
    with start_launch(
        name, tmp_path, "target:=2", "trials:=1", "json:=true", f"{flag}:=true"
    ) as run:
        status, output = run.wait_for_exit()
    (result,) = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    (trial,) = result["trials"]
    assert (status, trial["target"], trial["judged_by"], trial["fault"]) == (
        0,
        2,
        "simulator",
        None,
    )


def test_launch_ctrl_c_leaves_no_process(tmp_path):
    with start_launch("sim", tmp_path) as run:
        wait_until(lambda: list(tmp_path.glob("*/trial-0001/*.mcap")))
        assert len(run.find_nodes()) == 4
        os.killpg(run.process.pid, signal.SIGINT)
        assert "Traceback" not in run.wait_for_exit()[1] + run.stderr
        assert run.list_live_processes() == []
    assert list(tmp_path.glob("*/trial-0001/metadata.yaml"))


def test_launch_on_full_disk_exits_with_cause(tmp_path):
    with mount_small_disk(tmp_path / "disk", size_kb=16_384) as disk:
        arguments = (f"out:={disk.mount_point}", "trials:=1000", "lockstep:=true")
        with start_launch("sim", tmp_path, *arguments, prefix=disk.command_prefix) as run:
            wait_until(lambda: list(disk.path.glob("*/trial-0001/metadata.yaml")))
            disk.fill()
            status, output = run.wait_for_exit()
            assert status == 1
            assert "No space left on device" in output + run.stderr
