import json
import shutil

import onnx
import pytest

from separation.api import load_trials
from separation.cli.main import main
from separation.hardware.signals import TICK_S
from tests.analysis.bags import (
    copy_run,
    merge_bags,
    run_failing_command,
    run_json_command,
    run_without_ros,
    simulate_trial_ticks,
    truncate_bag,
    write_trials,
)
from tests.graph import run_cli, write_relaxed_timeout_config


@pytest.mark.parametrize("task", ["pellets", "regrasp"])
def test_replay_simulated_run_without_ros_reproduces_commands(runs, task):
    result = json.loads(run_without_ros("separation", "replay", runs[task]["folder"], "--json"))
    records = [json.loads((bag / "trial.json").read_text()) for bag in runs[task]["bags"]]
    assert result["ticks"] == sum(record["ticks"] for record in records) > 100
    assert result["max_command_difference"] <= 1e-6


def test_replay_emulated_trial_with_injected_fault_reproduces_commands(tmp_path, capsys):
    robot = write_relaxed_timeout_config(tmp_path)
    options = ("--emulate", "--plant", "dead-taxel", "--trials", 1, "--out", tmp_path / "out")
    run_cli("real", "--robot", robot, *options)
    result, _ = run_json_command(capsys, "replay", tmp_path / "out")
    assert result["ticks"] > 0
    assert result["max_command_difference"] <= 1e-6

    (trial,) = load_trials(tmp_path / "out")
    assert trial.record.condition == "planted dead-taxel"
    assert not trial.signal("skin/taxels")[1][:, 1, 2].any()


def test_replay_modified_command_reports_first_divergence(tmp_path, capsys):
    ticks = simulate_trial_ticks("pellets")
    ticks[40]["commands"] = {"hand/command": ticks[40]["commands"]["hand/command"] + 0.003}
    bag = write_trials(tmp_path / "bag", "pellets", [ticks])
    result, _ = run_json_command(capsys, "replay", bag)
    (trial,) = result["trials"]
    assert result["max_command_difference"] == pytest.approx(0.003)
    assert (trial["parting"]["tick"], trial["parting"]["phase"]) == (40, "separate")
    assert {p["phase"]: p["parted_ticks"] for p in trial["phases"] if p["parted_ticks"]} == {
        "separate": 1
    }
    assert main(["replay", str(bag)]) == 0
    assert "diverge on tick 40, at 2.00 s in separate" in capsys.readouterr().out


def test_replay_other_policy_diverges_at_first_action(runs, tmp_path, capsys):
    model = onnx.load(runs["pellets"]["folder"] / "policy.onnx")
    (entry,) = (entry for entry in model.metadata_props if entry.key == "separation")
    meta = json.loads(entry.value)
    meta["action"]["scale"] = [scale / 2 for scale in meta["action"]["scale"]]
    entry.value = json.dumps(meta)
    onnx.save(model, tmp_path / "slow.onnx")
    bag = runs["pellets"]["bags"][0]
    result, _ = run_json_command(capsys, "replay", bag, "--policy", tmp_path / "slow.onnx")
    (trial,) = result["trials"]
    separating = next(phase for phase in trial["phases"] if phase["phase"] == "separate")
    assert trial["parting"]["time_s"] == separating["time_s"]
    assert not trial["recorded_policy"]
    assert "is for the task regrasp" in run_failing_command(
        capsys, "replay", bag, "--policy", "regrasp"
    )


def test_replay_hardware_trial_reproduces_operator_waits(tmp_path, capsys):
    ticks, steps, previous_phase = [], 0, None
    for tick in simulate_trial_ticks("pellets"):
        ticks.append(tick | {"steps_done": steps})
        if tick["phase"] != previous_phase and tick["phase"] in ("close", "withdraw"):
            ticks += [ticks[-1] | {"waiting_for": "a step"}] * 7
            steps += 1
        previous_phase = tick["phase"]
    ticks = [tick | {"index": i, "time_s": i * TICK_S} for i, tick in enumerate(ticks)]
    for source, is_reproduced in (("hardware", True), ("emulation", False)):
        bag = write_trials(tmp_path / source, "pellets", [ticks], source=source)
        assert (
            run_json_command(capsys, "replay", bag)[0]["max_command_difference"] <= 1e-6
        ) == is_reproduced


def test_replay_missing_tick_stops_and_missing_first_tick_fails(tmp_path, capsys):
    ticks = simulate_trial_ticks("pellets")
    bag = write_trials(tmp_path / "gap", "pellets", [ticks[:30] + ticks[31:]])
    result, _ = run_json_command(capsys, "replay", bag)
    assert (result["ticks"], result["trials"][0]["stopped"]) == (30, "The recording lost tick 30.")
    late = write_trials(tmp_path / "late", "pellets", [ticks[5:]])
    assert "lacks the first tick" in run_failing_command(capsys, "replay", late)


def test_replay_truncated_or_merged_bag_reproduces_commands(runs, tmp_path, capsys):
    run = copy_run(runs["regrasp"], tmp_path / "run")
    other = merge_bags([run / "trial-0002"], run / "other", "sqlite")
    truncate_bag(run / "trial-0001")
    for bag, complete in ((run / "trial-0001", False), (other, True)):
        result, _ = run_json_command(capsys, "replay", bag)
        assert result["ticks"] > 20
        assert result["max_command_difference"] <= 1e-6
        assert result["trials"][0]["complete"] == complete


def test_replay_policy_hash_mismatch_fails(runs, tmp_path, capsys):
    bag = shutil.copytree(runs["pellets"]["bags"][0], tmp_path / "trial-0001")
    record = json.loads((bag / "trial.json").read_text()) | {"policy_sha256": "0" * 64}
    (bag / "trial.json").write_text(json.dumps(record))
    assert "Give its file as --policy" in run_failing_command(capsys, "replay", bag)
