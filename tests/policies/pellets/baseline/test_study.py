import json
import math
import shutil

import numpy as np
import pytest

from separation.cli.main import main
from separation.policies.pellets.baseline import evaluate as scoring
from separation.policies.pellets.baseline import study
from separation.policies.pellets.episodes import PolicyAdapter, run_episodes
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import load_grasps
from tests.policies.pellets.baseline.tiny import TINY


def test_study_trains_missing_policies_writes_outputs_and_reuses_results(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(study, "SMALL_RECIPES", TINY)
    # Create three of the policy files, as an interrupted study would have.
    for key in ("t", "j-hat", "t-hat"):
        (directory := tmp_path / f"pellets-{key}-32").mkdir()
        shutil.copy(Policy(f"pellets-{key}").path, directory)
    shutil.copytree(tmp_path / "pellets-t-32", tmp_path / "paper-mine")
    command = ["study", "pellets", "--out", str(tmp_path), "--episodes", "2", "--steps", "32"]
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    runs = result["runs"]
    assert list(runs) == ["J", "T", "T*", "Ĵ", "T̂", "T (paper-mine)", "ours (pellets)"]
    assert [label for label, run in runs.items() if run["steps"] == 32] == ["J", "T*"]
    assert Policy(tmp_path / "pellets-t-star-32/pellets-t-star.onnx").meta.needs_truth
    assert result["table"][1][-3:] == ["85 %", "59 %", "48 %"]
    for target, cell in zip("123", result["table"][4][-3:], strict=True):
        blind, skin = (runs[label]["targets"][target]["success_rate"] for label in ("J", "T"))
        assert cell.startswith(f"{100 * skin:.1f} % (")
        assert result["gaps"]["T − J"][target]["success_rate"] == skin - blind
    assert [label for label in runs if "estimator" in runs[label]] == ["Ĵ", "T̂", "ours (pellets)"]
    for name in ("success.png", "contact-maps.png", "learning.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")

    table = (tmp_path / "table.md").read_text("utf-8")
    monkeypatch.delattr(scoring, "run_episodes")
    monkeypatch.delattr(study, "train_baseline")
    assert main(command) == 0
    assert "Count accuracy" in capsys.readouterr().out
    assert (tmp_path / "table.md").read_text("utf-8") == table


def test_evaluate_policy_matches_evaluation_and_recomputes_damaged_cache(tmp_path):
    policy, goals = Policy("pellets-t-hat"), np.array([1, 2, 3] * 4)
    results = run_episodes("", PolicyAdapter(policy), load_grasps("evaluation", 0, 12), goals, 0)
    result = scoring.evaluate_policy(policy, 4, 0, tmp_path)
    for goal in (1, 2, 3):
        expected = (results.count[goals == goal] == goal).tolist()
        assert result["targets"][str(goal)]["successes"] == expected
    assert result["example"][0]["true_count"] >= 6
    assert result["example"][-1]["true_count"] == 2

    (stored,) = tmp_path.iterdir()
    stored.write_text(stored.read_text()[:40])
    assert scoring.evaluate_policy(policy, 4, 0, tmp_path) == result


def test_compute_estimator_metrics_matches_manual_calculation():
    probabilities, truth = np.array([[0.25, 0.75], [0.25, 0.75]]), np.array([[[1.0, 0.0]]] * 2)
    cells = np.array([[[0.5, 0.5]], [[1.0, 0.0]]])
    losses = scoring.compute_estimator_metrics(probabilities, cells, np.array([0, 1]), truth)
    expected = [[math.log(2), math.log(4), 0], [0, math.log(4 / 3), 1]]
    assert losses == pytest.approx(np.array(expected), abs=1e-6)
