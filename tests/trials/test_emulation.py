import json
from pathlib import Path

from separation.core.config import dump_yaml, parse_yaml
from tests.graph import Run, write_relaxed_timeout_config


def load_robot_keys(path):
    return parse_yaml(path.read_bytes(), path, "robot file")


def test_emulate_with_custom_driver_reports_replacement_and_records_actual_driver(tmp_path):
    robot = load_robot_keys(robot_path := write_relaxed_timeout_config(tmp_path))
    robot["skin"]["driver"] = {"name": "no_such.module:Nope", "gain": 3}
    robot["hand"]["driver"] = {"name": "ros2_control", "commands": "/laboratory/commands"}
    robot_path.write_text(dump_yaml(robot))
    options = ("--trials", 0, "--robot", robot_path, "--out", tmp_path, "--json")
    with Run("real", "--emulate", *options) as run:
        run.wait_for("Ready")
        _, result = run.wait_for_exit(interrupt=True)
        assert "skin.driver no_such.module:Nope has no emulator" in run.stderr
    expected = {"skin": {"configured": "no_such.module:Nope", "actual": "flexitac"}}
    run_directory = Path(result["folder"])
    run_config = json.loads((run_directory / "run.json").read_text())
    assert result["replaced_drivers"] == run_config["replaced_drivers"] == expected
    for recorded in (run_config["robot"], load_robot_keys(run_directory / "robot.yaml")):
        assert recorded["skin"]["driver"] == {"name": "flexitac"}
        assert recorded["hand"]["driver"] == {"name": "ros2_control"}
