import csv
import fcntl
import json
import shutil
from pathlib import Path

import pytest

from separation.analysis.report import entries
from separation.cli.main import main
from separation.core.statistics import compute_wilson_interval
from separation.trials.faults import UNFINISHED
from separation.trials.labels import label_trial
from tests.analysis.bags import (
    copy_run,
    merge_bags,
    run_failing_command,
    run_json_command,
    run_without_ros,
    truncate_bag,
    update_trial,
)
from tests.hardware.tactile.samples import get_sample_path

RUN_ONLY_KEYS = {"trials", "bags", "folder", "stopped"}


def assert_same_metrics(report, run):
    assert {key: report[key] for key in run.keys() - RUN_ONLY_KEYS} == {
        key: run[key] for key in run.keys() - RUN_ONLY_KEYS
    }


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("task", ["pellets", "regrasp"])
def test_report_without_ros_matches_run_metrics(runs, tmp_path, task):
    run = runs[task]
    result = json.loads(
        run_without_ros("separation", "report", run["folder"], "--out", tmp_path, "--json")
    )
    assert_same_metrics(result, run)
    for actual, expected in zip(result["trials"], run["trials"], strict=True):
        assert {key: actual[key] for key in expected} == expected
    with Path(result["csv"]).open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["success"] for row in rows] == [str(trial["success"]) for trial in run["trials"]]


@pytest.mark.parametrize("plugin", ["mcap", "sqlite"])
def test_report_merged_bag_matches_run_metrics(runs, tmp_path, capsys, plugin):
    merge_bags(runs["regrasp"]["bags"], tmp_path / "all", plugin)
    result, (line,) = run_json_command(capsys, "report", tmp_path)
    assert_same_metrics(result, runs["regrasp"])
    assert "Using the bundled robot file" in line


def test_report_with_multiple_processes_equals_serial_report(runs, tmp_path, capsys, monkeypatch):
    serial, _ = run_json_command(capsys, "report", runs["pellets"]["folder"], "--out", tmp_path)
    monkeypatch.setattr(entries, "BAGS_PER_PROCESS", 1)
    monkeypatch.setattr(entries, "MAX_PROCESSES", 2)
    parallel, _ = run_json_command(capsys, "report", runs["pellets"]["folder"], "--out", tmp_path)
    assert Path(parallel["html"]).name == "report-2.html"
    assert Path(parallel["html"]).read_text() == Path(serial["html"]).read_text()


def test_report_counts_faults_unjudged_trials_and_later_labels(runs, tmp_path, capsys):
    run = copy_run(runs["pellets"], tmp_path / "run")
    first, second, third = sorted(run.glob("trial-*"))
    for bag in (first, second, third):
        update_trial(bag, source="hardware", success=None, judged_by="nobody", condition="dry")
    update_trial(second, success=False, fault="The skin has gone silent.", condition="wet")
    update_trial(third, estimates={"verdict": "done"})
    label_trial(third, True)
    result, _ = run_json_command(capsys, "report", run, "--simulations", 0)
    (group,) = result["groups"]
    assert (result["episodes"], result["success_rate"], result["unjudged"]) == (2, 0.5, 1)
    assert result["interval_95"] == list(compute_wilson_interval(1, 2))
    assert [trial["judged_by"] for trial in result["trials"]] == ["nobody", "nobody", "operator"]
    assert group["fault_counts"] == {"The skin has gone silent.": 1}
    assert group["verdicts"]["done"]["success"] == 1
    by_condition = [(p["value"], p["trials"], p["success_rate"]) for p in group["by"]["condition"]]
    assert by_condition == [("dry", 2, 1.0), ("wet", 1, 0.0)]


def test_report_mixed_sources_and_tasks_are_not_pooled(runs, tmp_path, capsys):
    run = copy_run(runs["pellets"], tmp_path / "pellets")
    copy_run(runs["regrasp"], tmp_path / "regrasp")
    update_trial(run / "trial-0001", source="dry run", success=None)
    update_trial(run / "trial-0002", source="emulation")
    result, lines = run_json_command(capsys, "report", tmp_path, "--simulations", 0)
    assert [(g["task"], g["source"], g["trials"]) for g in result["groups"]] == [
        ("pellets", "dry run", 1),
        ("pellets", "emulation", 1),
        ("pellets", "simulation", 1),
        ("regrasp", "simulation", 3),
    ]
    assert result["task"] is result["success_rate"] is result["latency_ms"]["p50"] is None
    assert len(result["trials"]) == 6
    assert "Each is scored by itself" in lines[0]


def test_report_two_directories_gives_rate_difference(runs, tmp_path, capsys):
    directories = [copy_run(runs["pellets"], tmp_path / name) for name in ("before", "after")]
    for directory, outcomes in zip(directories, ([True, False, False], [True] * 3), strict=True):
        for bag, success in zip(sorted(directory.glob("trial-*")), outcomes, strict=True):
            update_trial(bag, success=success)
    result, _ = run_json_command(capsys, "report", *directories)
    assert (result["success_rate"], result["other"]["success_rate"]) == (1 / 3, 1.0)
    assert result["differences"][0]["success_rate"] == pytest.approx(2 / 3)
    assert main(["report", *map(str, directories)]) == 0
    assert "after (simulation) against before (simulation), +66.7" in capsys.readouterr().out


def test_report_truncated_bag_is_recovered_without_modifying_files(runs, tmp_path, capsys):
    run = copy_run(runs["pellets"], tmp_path / "run")
    truncate_bag(run / "trial-0003")
    before = read_files(run)
    result, _ = run_json_command(capsys, "report", run)
    killed = result["trials"][2]
    assert (killed["complete"], killed["success"], killed["fault"]) == (
        False,
        False,
        UNFINISHED.message,
    )
    assert killed["bag"] == str(run / "trial-0003" / "recovered")
    assert killed["limits"]
    assert read_files(run).items() >= before.items()
    assert len(run_json_command(capsys, "report", run)[0]["trials"]) == 3


def test_report_trial_being_recorded_is_excluded_with_message(runs, tmp_path, capsys):
    run = copy_run(runs["pellets"], tmp_path / "run")
    truncate_bag(run / "trial-0003")
    with (run / "trial-0003" / "trial_0.mcap").open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        result, (line,) = run_json_command(capsys, "report", run)
    assert len(result["trials"]) == 2
    assert "still being recorded" in line


def test_report_damaged_bags_are_listed_and_outcomes_counted(runs, tmp_path, capsys):
    run = copy_run(runs["pellets"], tmp_path / "run")
    shutil.copytree(run / "trial-0003", run / "trial-0004")
    data = run / "trial-0001" / "trial_0.mcap"
    content = bytearray(data.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    data.write_bytes(content)
    (run / "trial-0002" / "trial_0.mcap").unlink()
    (run / "trial-0004" / "trial.json").write_text("{")
    (run / "stray.db3").write_text("no database")
    result, lines = run_json_command(capsys, "report", run)
    assert_same_metrics(result, runs["pellets"])
    assert [trial["complete"] for trial in result["trials"]] == [False, False, True]
    assert lines == result["problems"]
    for line, name in zip(
        lines, ("stray.db3", "trial-0001", "trial-0002", "trial-0004"), strict=True
    ):
        assert name in line
        assert name in Path(result["html"]).read_text()


@pytest.mark.parametrize(
    "name", ["talker_mcap", "talker_sqlite3", "topics_and_service_events_mcap"]
)
def test_report_foreign_bag_names_missing_topics(runs, tmp_path, capsys, name):
    foreign = shutil.copytree(get_sample_path(f"rosbag2/{name}"), tmp_path / name)
    for command in ("report", "replay"):
        assert "lacks the topics trial/status and policy/tick" in run_failing_command(
            capsys, command, foreign
        )
    copy_run(runs["pellets"], tmp_path / "run")
    result, (line,) = run_json_command(capsys, "report", tmp_path)
    assert name in line
    assert_same_metrics(result, runs["pellets"])


def test_report_output_never_overwrites_or_modifies_bag(runs, tmp_path, capsys):
    run = copy_run(runs["pellets"], tmp_path / "run")
    result, _ = run_json_command(capsys, "report", run / "trial-0001")
    assert Path(result["html"]) == run / "report.html"
    (tmp_path / "mine.csv").write_text("mine")
    assert "already exists" in run_failing_command(
        capsys, "report", run, "--out", tmp_path / "mine.html"
    )
    assert (tmp_path / "mine.csv").read_text() == "mine"


def test_cli_invalid_arguments_exit_with_one_line_error(tmp_path, capsys):
    assert "There is no bag in" in run_failing_command(capsys, "report", tmp_path)
    assert "There is no bag in" in run_failing_command(capsys, "replay", tmp_path / "missing")
    assert "Give 0, or 10 to" in run_failing_command(capsys, "report", tmp_path, "--simulations", 2)
    arguments = ("real", "--emulate", "--out", tmp_path, "--plant")
    assert "Choose one of: skin-gain" in run_failing_command(capsys, *arguments, "marker-scale")
