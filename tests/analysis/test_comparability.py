from pathlib import Path

import pytest

from tests.analysis.bags import copy_run, run_json_command, update_trial
from tests.graph import run_json, write_relaxed_timeout_config


def run_lockstep(output_directory, *options):
    return run_json("sim", "--lockstep", "--trials", 1, "--out", output_directory, *options)


def test_report_repeated_scene_is_counted_once_with_note(runs, tmp_path, capsys):
    first = runs["pellets"]
    copy_run(first, tmp_path / "0-first")
    run_lockstep(tmp_path, "--robot", write_relaxed_timeout_config(tmp_path))
    result, (line,) = run_json_command(capsys, "report", tmp_path)
    assert (result["episodes"], result["interval_95"]) == (3, first["interval_95"])
    assert result["groups"][0]["episodes"] == 3
    assert [trial["repeated"] for trial in result["trials"]] == [False, False, False, True]
    assert line.startswith("1 of the trials")
    assert "each counts once" in Path(result["html"]).read_text()


@pytest.mark.parametrize(
    ("changes", "expected_episodes"),
    [
        ({}, 3),
        ({"seed": 1}, 6),
        ({"policy_sha256": "0" * 64}, 6),
        ({"condition": "planted delay"}, 6),
    ],
)
def test_report_counts_other_seed_policy_or_condition_separately(
    runs, tmp_path, capsys, changes, expected_episodes
):
    copy_run(runs["pellets"], tmp_path / "first")
    for bag in copy_run(runs["pellets"], tmp_path / "second").glob("trial-*"):
        update_trial(bag, **changes)
    assert run_json_command(capsys, "report", tmp_path)[0]["episodes"] == expected_episodes


def test_report_counts_hardware_trials_with_equal_index_but_not_copies(runs, tmp_path, capsys):
    for name, run_id in {"first": "monday", "copy": "monday", "second": "tuesday"}.items():
        for bag in copy_run(runs["pellets"], tmp_path / name).glob("trial-*"):
            update_trial(bag, source="hardware", seed=None, id=f"{run_id}/{bag.name}")
    result, _ = run_json_command(capsys, "report", tmp_path, "--simulations", 0)
    assert (result["episodes"], result["repeats"]) == (6, 3)


def test_report_different_scenes_are_not_pooled_or_compared(runs, tmp_path, capsys):
    first = copy_run(runs["regrasp"], tmp_path / "first")
    second = run_lockstep(tmp_path, "--policy", "regrasp-2f85")["folder"]
    compared, (line,) = run_json_command(capsys, "report", first, second)
    assert compared["differences"] == []
    assert line.startswith("No difference is given for regrasp")
    assert "No difference is given" in Path(compared["html"]).read_text()
    pooled, _ = run_json_command(capsys, "report", tmp_path)
    assert sorted(group["episodes"] for group in pooled["groups"]) == [1, 3]
    assert pooled["success_rate"] is None


def test_run_and_report_mark_ground_truth_also_for_old_records(runs, tmp_path, capsys):
    run = run_lockstep(tmp_path, "--policy", "pellets-t-star")
    assert (run["uses_ground_truth"], runs["pellets"]["uses_ground_truth"]) == (True, False)
    update_trial(Path(run["trials"][0]["bag"]), uses_ground_truth=False)
    result, (line,) = run_json_command(capsys, "report", tmp_path)
    assert result["uses_ground_truth"]
    assert "pellets-t-star" in line
    assert "simulation, uses ground truth" in Path(result["html"]).read_text()
