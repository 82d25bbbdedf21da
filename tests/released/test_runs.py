"""Runs, orders and protocols that release 0.1.0 recorded must load and resume."""

import json

import av
import pytest

from separation.cli.main import main
from separation.core.errors import ConfigError
from separation.dispense.order_state import OrderState
from separation.trials.faults import FaultCode
from separation.trials.record import load_trial
from separation.trials.run_config import RunConfig
from tests.analysis.bags import run_json_command
from tests.graph import run_json

RUN_NAMES = ("pellets", "regrasp", "order")


def read_json(path):
    return json.loads(path.read_bytes())


def assert_contains(actual, expected):
    """Assert that `actual` has every key of `expected` with an equal value, recursively."""
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_contains(actual[key], value)
        else:
            assert actual[key] == value, key


@pytest.mark.parametrize("name", RUN_NAMES)
def test_records_serialise_with_every_stored_key_and_value(released, name):
    run_directory, bag = released / name, released / name / "trial-0001"
    for model, path in (
        (RunConfig.from_directory(run_directory), run_directory / "run.json"),
        (load_trial(bag), bag / "trial.json"),
    ):
        assert_contains(model.model_dump(mode="json"), read_json(path))


@pytest.mark.parametrize("name", RUN_NAMES)
def test_report_gives_stored_outcome(released, name, tmp_path, capsys):
    stored = read_json(released / name / "trial-0001/trial.json")
    result, _ = run_json_command(capsys, "report", released / name, "--out", tmp_path / "r.html")
    (row,) = result["trials"]
    assert_contains(row, {key: stored[key] for key in ("success", "judged_by", "figures", "ticks")})
    assert (row["complete"], row["problem"], result["episodes"]) == (True, None, 1)
    assert stored["id"] in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("name", RUN_NAMES)
def test_replay_reproduces_every_command(released, name, capsys):
    result, _ = run_json_command(capsys, "replay", released / name)
    assert result["ticks"] == read_json(released / name / "trial-0001/trial.json")["ticks"]
    # Allow for ONNX Runtime's CPU-dependent rounding. On the recording CPU the difference is 0.
    assert result["max_command_difference"] < 1e-6


@pytest.mark.parametrize("name", ["pellets", "regrasp"])
def test_view_video_has_one_frame_per_tick(released, name, tmp_path):
    bag = released / name / "trial-0001"
    assert main(["view", str(bag), "--video", str(tmp_path / "trial.mp4")]) == 0
    with av.open(tmp_path / "trial.mp4") as video:
        frame_count = sum(1 for _ in video.decode(video=0))
    assert frame_count == pytest.approx(read_json(bag / "trial.json")["ticks"], abs=2)


def test_order_resumes_after_recount(released):
    path = released / "order/order.json"
    stored = read_json(path)
    assert_contains(OrderState.read(path).model_dump(mode="json"), stored)
    options = ("--policy", released / "order/policy.onnx", "--resume", path.parent)
    result = run_json("dispense", 2, *options, "--in-tray", 1)
    assert (result["delivered"], result["uncertain"]) == (2, 0)
    first_grasp, *new_grasps = read_json(path)["grasps"]
    assert [first_grasp] == stored["grasps"]
    assert (new_grasps[-1]["target"], new_grasps[-1]["fate"]) == (1, "delivered")


def test_unfinished_order_keeps_batch_keys(released):
    path = released / "order/order.json"
    batch = {"count": 2, "grasps": 1.25, "exact": 0.99, "patience": 8}
    path.write_text(json.dumps(read_json(path) | {"ordered": 4, "to_deliver": [batch]}))
    (order := OrderState.read(path)).save(path)
    assert (order.get_next_target_count(), read_json(path)["to_deliver"]) == (2, [batch])


def test_protocol_resumes_with_remaining_condition(released):
    directory = released / "protocol"
    assert load_trial(directory / "run/trial-0001").condition == "oiled pellets"
    options = ("--protocol", directory / "protocol.yaml", "--out", directory)
    result = run_json("sim", "--lockstep", "--policy", released / "pellets/policy.onnx", *options)
    (trial,) = result["trials"]
    assert (trial["condition"], trial["target"], trial["fault"]) == ("dry pellets", 2, None)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"fault": "The simulation diverged."}, FaultCode.DIVERGED),
        ({"fault": "The recording broke off before the trial ended."}, FaultCode.UNFINISHED),
        ({"fault": "The run was interrupted."}, FaultCode.INTERRUPTED),
        ({"fault": "Stopped by trial/stop."}, FaultCode.OTHER),
        ({"state": "running"}, FaultCode.UNFINISHED),
    ],
)
def test_load_trial_derives_fault_code(released, changes, expected):
    path = released / "pellets/trial-0001/trial.json"
    path.write_text(json.dumps(read_json(path) | changes))
    assert load_trial(path.parent).fault_code is expected


def test_load_trial_later_version_asks_for_upgrade(released):
    path = released / "pellets/trial-0001/trial.json"
    path.write_text(json.dumps(read_json(path) | {"version": 2}))
    with pytest.raises(ConfigError, match="version 2, from a later release"):
        load_trial(path.parent)
