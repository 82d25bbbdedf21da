from collections import Counter

import pytest

from separation.trials.protocol import Protocol
from separation.trials.record import load_trial, save_trial
from separation.trials.storage import find_trials
from tests.graph import Run, run_cli, run_json, write_relaxed_timeout_config

TEXT = """\
version: 1
conditions:
  - {name: dry, target: 1, repeats: 2}
  - {name: =1+1, target: 2, repeats: 2}
"""


def test_build_schedule_shuffle_keeps_repeats_and_depends_only_on_seed():
    conditions = [{"name": name, "repeats": 10} for name in ("a", "b", 3)]
    orders = [
        [
            entry.condition
            for entry in Protocol(version=1, conditions=conditions, seed=s).build_schedule()
        ]
        for s in (0, 0, 1)
    ]
    assert orders[0] == orders[1] != orders[2]
    assert orders[0] != sorted(orders[0])
    assert Counter(orders[2]) == {"a": 10, "b": 10, "3": 10}


def test_resume_second_run_executes_remaining_trials(tmp_path):
    (protocol := tmp_path / "protocol.yaml").write_text(TEXT)
    arguments = ("sim", "--lockstep", "--protocol", protocol, "--out", tmp_path)
    trials = run_json(*arguments, "--trials", 1)["trials"] + run_json(*arguments)["trials"]
    planned = Protocol.load(protocol, "protocol file").build_schedule()
    assert [(t["condition"], t["target"]) for t in trials] == [
        (e.condition, e.target) for e in planned
    ]
    assert "is already in" in run_cli(*arguments).stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("dry", "1.10", "put it in quotes"),
        ("target: 2", "target: 7", "does not support the target 7"),
        ("target: 2, ", "", "'=1+1' has no target"),
    ],
)
def test_protocol_invalid_condition_is_rejected_before_first_trial(tmp_path, old, new, cause):
    (protocol := tmp_path / "protocol.yaml").write_text(TEXT.replace(old, new))
    assert cause in run_cli("sim", "--protocol", protocol, "--out", tmp_path).stderr


def run_protocol(tmp_path, text, *options):
    (protocol := tmp_path / "protocol.yaml").write_text(text)
    return run_cli(
        "sim", "--lockstep", "--protocol", protocol, "--out", tmp_path / "trials", *options
    )


def load_trials(tmp_path):
    return [load_trial(bag) for bag in find_trials(tmp_path / "trials")]


def test_resume_with_more_repeats_runs_only_added_trials_on_new_scenes(tmp_path):
    text = TEXT.replace("repeats: 2", "repeats: 1")
    assert run_protocol(tmp_path, text).returncode == 0
    # Replace the protocol id, to emulate trials of an earlier release, which computed other ids.
    for bag in find_trials(tmp_path / "trials"):
        save_trial(bag, load_trial(bag).with_changes(protocol="0123456789abcdef"))
    assert run_protocol(tmp_path, text.replace("repeats: 1", "repeats: 3", 1)).returncode == 0
    trials = load_trials(tmp_path)
    assert Counter(trial.condition for trial in trials) == {"dry": 3, "=1+1": 1}
    assert sorted(trial.index for trial in trials) == [0, 1, 2, 3]


def test_resume_with_another_robot_is_refused_and_names_changed_keys(tmp_path):
    assert run_protocol(tmp_path, TEXT, "--trials", 1).returncode == 0
    result = run_protocol(tmp_path, TEXT, "--robot", write_relaxed_timeout_config(tmp_path))
    assert result.returncode == 1
    assert "differs in timeouts.command_s, timeouts.reading_s" in result.stderr
    assert len(load_trials(tmp_path)) == 1


def test_concurrent_run_with_same_output_directory_is_refused(tmp_path):
    text = TEXT.replace("repeats: 2", "repeats: 1000")
    (protocol := tmp_path / "protocol.yaml").write_text(text)
    with Run("sim", "--lockstep", "--protocol", protocol, "--out", tmp_path / "trials") as first:
        first.wait_for("Ready")
        second = run_protocol(tmp_path, text, "--trials", 1)
    assert second.returncode == 1
    assert "Another run is executing a protocol" in second.stderr
    assert len(list((tmp_path / "trials").glob("*/run.json"))) == 1
