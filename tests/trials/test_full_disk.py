"""On a full disk, a command exits with 1, names the cause and leaves no partial file."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.analysis.bags import truncate_bag, update_trial
from tests.graph import COMMAND, Run, run_json
from tests.small_disk import mount_small_disk

CAUSE = "No space left on device"


@pytest.fixture
def disk(tmp_path):
    with mount_small_disk(tmp_path / "disk", size_kb=16_384) as mounted:
        yield mounted


@pytest.fixture(scope="module")
def recorded_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("recorded")
    return Path(run_json("sim", "--lockstep", "--trials", 2, "--out", output_directory)["folder"])


def assert_storage_error(status, stderr):
    assert status == 1
    assert stderr.splitlines()[-1].startswith("error: Cannot write")
    assert CAUSE in stderr.splitlines()[-1]
    assert "Traceback" not in stderr


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("command", [("sim", "--lockstep", "--trials", 1000), ("dispense", 200)])
def test_disk_filling_during_run_exits_with_cause(disk, command):
    options = ("--out", disk.mount_point, "--json")
    with Run(*command, *options, prefix=disk.command_prefix) as run:
        run.wait_for("trial-0001")
        disk.fill()
        status, result = run.wait_for_exit()
        assert_storage_error(status, run.stderr)
    assert CAUSE in result["stopped"]
    for path in disk.path.rglob("*.json"):
        assert json.loads(path.read_bytes())
    assert list(disk.path.rglob(".*")) == []
    assert all(path.stat().st_size for path in disk.path.rglob("stopped.txt"))


@pytest.mark.parametrize(
    ("arguments", "free_bytes"),
    [
        ("sim --out {disk}", 8192),
        ("report {disk}/run", 8192),
        ("recover {disk}/run", 8192),
        ("label {disk}/run/trial-0001 --outcome success", 0),
        ("view {disk}/run/trial-0001 --video {disk}/trial.mp4", 8192),
    ],
)
def test_command_on_full_disk_exits_with_cause_and_changes_no_file(
    disk, recorded_run, arguments, free_bytes
):
    run_directory = shutil.copytree(recorded_run, disk.path / "run")
    update_trial(run_directory / "trial-0001", source="hardware", success=None, judged_by="nobody")
    if arguments.startswith("recover"):
        truncate_bag(run_directory / "trial-0002")
    disk.fill(free_bytes)
    before = read_files(disk.path)
    command = [*disk.command_prefix, *COMMAND, *arguments.format(disk=disk.mount_point).split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert_storage_error(result.returncode, result.stderr)
    assert read_files(disk.path) == before


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_standard_output_on_full_disk_exits_with_cause(disk, recorded_run, options):
    disk.fill()
    with (disk.path / "output.txt").open("w") as output:
        command = [*COMMAND, "replay", recorded_run, *options]
        result = subprocess.run(
            command, stdout=output, stderr=subprocess.PIPE, text=True, timeout=200
        )
    assert_storage_error(result.returncode, result.stderr)
