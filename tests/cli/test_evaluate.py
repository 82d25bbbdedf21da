import json

import pytest

from separation.cli.main import main
from tests.policies.stubs import write_stub_policy


def run_evaluate(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def test_evaluate_bundled_policy_meets_success_and_count_thresholds(capsys):
    result = run_evaluate(capsys, "pellets", "--episodes", 90)
    assert (result["task"], result["episodes"], result["diverged"]) == ("pellets", 90, 0)
    assert result["interval_95"][0] < result["success_rate"] < result["interval_95"][1]
    # The thresholds allow for the variance of 90 episodes on any CPU. The docs report 3,000.
    assert result["success_rate"] > 0.68
    assert result["targets"]["1"]["done_rate"] > 0.5
    assert result["done_precision"] > 0.8
    assert result["count_accuracy"] > 0.72
    for target in "123":
        assert result["baselines"]["hold_still"][target]["success_rate"] < 0.05
        assert result["baselines"]["random"][target]["success_rate"] < 0.3


def test_evaluate_several_policies_use_same_episodes(capsys, tmp_path):
    idle_policy = write_stub_policy(tmp_path / "still.onnx")
    result = run_evaluate(
        capsys, "pellets", "pellets", idle_policy, "--episodes", 10, "--target", 1
    )
    same_result, idle_result = result["compared"]
    assert same_result["successes"] == result["successes"]
    assert same_result["difference"]["success_rate"] == 0
    assert idle_result["difference"]["interval_95"][1] < 0
    assert (
        idle_result["done_rate"],
        idle_result["done_precision"],
        idle_result["count_accuracy"],
    ) == (0, None, None)


def test_evaluate_marks_only_results_that_use_ground_truth(capsys):
    arguments = ("pellets", "pellets-t-star", "--episodes", "1", "--target", "1")
    result = run_evaluate(capsys, *arguments)
    assert [r["uses_ground_truth"] for r in (result, *result["compared"])] == [False, True]
    assert main(["evaluate", *arguments]) == 0
    marked = [line for line in capsys.readouterr().out.splitlines() if "ground truth" in line]
    assert marked == ["pellets-t-star (uses ground truth)"]


def test_evaluate_fewer_episodes_than_targets_prints_table(capsys):
    assert main(["evaluate", "pellets", "pellets", "--episodes", "1"]) == 0
    output = capsys.readouterr().out
    assert "Holding still" in output
    assert "Success against pellets: +0.0 points" in output


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("pellets --target 4", "one of 1, 2, 3"),
        ("pellets --episodes 0", "--episodes is 0"),
        ("pellets --episodes 1000000000", "from 1 to"),
        ("regrasp --part tablet", "Leave out --part"),
        ("pellets --seed -1", "--seed is -1"),
        ("missing.onnx", "no policy file"),
        ("juggling.onnx", "no task 'juggling'"),
        ("pellets juggling.onnx", "of one task"),
        ("regrasp regrasp-2f85", "is evaluated in the scene"),
        ("pellets pairs.onnx", "Give --target"),
        ("allegro.onnx", "needs the joints"),
    ],
)
def test_evaluate_invalid_option_exits_with_one_line_error(
    arguments, expected_text, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_stub_policy("juggling.onnx", task="juggling")
    write_stub_policy("pairs.onnx", targets=[2])
    write_stub_policy("allegro.onnx", joint_names=list("abcdef"))
    assert main(["evaluate", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_text in line
