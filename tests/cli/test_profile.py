import json

import pytest

from separation.cli.commands import train
from separation.cli.main import main
from separation.registry import find_task
from separation.trials.record import load_trial
from separation.trials.run_config import RunConfig
from tests.graph import run_json

DEAD_SKIN = "{version: 1, randomisation: {skin_threshold_n: [99, 99]}}"


def test_train_profile_sets_ranges_unless_option_overrides(monkeypatch):
    recipes = []
    monkeypatch.setattr(train, "train_recipe", lambda task, recipe, out: recipes.append(recipe))
    options = ["--randomisation.skin-crosstalk", "0", "0", "--profile", "perturbed"]
    assert main(["train", "pellets-quick", *options]) == 0
    ranges = recipes[0].randomisation
    assert (ranges.skin_crosstalk, ranges.skin_threshold_n) == ((0, 0), (0.04, 0.04))
    assert ranges.sensor_delay_s == (0, 0.025)


def test_evaluate_profile_without_skin_signal_never_reports_done(tmp_path, capsys):
    (path := tmp_path / "dead.yaml").write_text(DEAD_SKIN)
    results = []
    for profile in ("nominal", str(path)):
        assert main(["evaluate", "--episodes=4", "--target=1", "--profile", profile, "--json"]) == 0
        results.append(json.loads(capsys.readouterr().out))
    assert [result["profile"] for result in results] == ["nominal", str(path)]
    assert results[0]["done_rate"] > 0 == results[1]["done_rate"]


def test_sim_profile_is_stored_and_reaches_world(tmp_path):
    (path := tmp_path / "dead.yaml").write_text(DEAD_SKIN)
    options = ("--trials", 1, "--target", 1, "--profile", path, "--out", tmp_path / "trials")
    assert run_json("sim", "--lockstep", *options)["success_rate"] == 0
    (run_file,) = tmp_path.glob("trials/*/run.json")
    assert load_trial(next(run_file.parent.glob("trial-*"))).condition == f"profile {path}"
    run_config = RunConfig.from_directory(run_file.parent)
    world = find_task("pellets").create_world(run_config.robot, run_config.profile_ranges)
    assert world.randomisation.skin_threshold_n == (99, 99)


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("evaluate pellets --profile perturbd", "Give nominal, perturbed or"),
        ("train pellets --profile perturbd", "Give nominal, perturbed or"),
        ("sim --profile perturbd", "Give nominal, perturbed or"),
        ("evaluate regrasp --profile perturbed", "regrasp has no profiles"),
    ],
)
def test_cli_unusable_profile_exits_with_error(command, expected_text, capsys):
    assert main(command.split()) != 0
    assert expected_text in capsys.readouterr().err
