"""Runs the five bundled baseline policies through the ROS nodes."""

import json
from dataclasses import asdict

import pytest

from separation.cli.main import main
from separation.policies.pellets.baseline.config import SMALL_RECIPES
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.randomisation import Randomisation
from tests.graph import read_bag, run_json

each_recipe = pytest.mark.parametrize("recipe", SMALL_RECIPES.values(), ids=SMALL_RECIPES)


@each_recipe
def test_bundled_policy_is_small_and_stores_current_recipe(recipe):
    policy = Policy(recipe.name)
    assert policy.path.stat().st_size < 2e6
    # Fill in the ranges that the file lacks. Their defaults leave the simulator unchanged.
    randomisation = asdict(Randomisation(**policy.meta.recipe["randomisation"]))
    stored = policy.meta.recipe | {"randomisation": randomisation}
    assert json.loads(json.dumps(stored)) == json.loads(json.dumps(asdict(recipe)))


@each_recipe
def test_bundled_policy_drops_pellets_in_lockstep_trial(recipe, tmp_path):
    options = ("--policy", recipe.name, "--target", 2, "--trials", 1, "--out", tmp_path)
    (trial,) = run_json("sim", "--lockstep", *options)["trials"]
    assert trial["fault"] is None
    assert trial["figures"]["count"] < 6
    ticks = [json.loads(message.data) for message in read_bag(trial["bag"])["/policy/tick"]]
    acting = [tick for tick in ticks if tick["phase"] == "separate"]
    assert len(acting) == 100
    assert ("count" in acting[0]["estimates"]) == recipe.space.has_estimator


def test_real_privileged_policy_is_rejected(tmp_path, capsys):
    out = tmp_path / "new"
    assert main(["real", "--emulate", "--policy", "pellets-t-star", "--out", str(out)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "reads ground truth, which no robot has" in line
    assert not out.exists()
