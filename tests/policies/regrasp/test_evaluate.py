import numpy as np
import pytest

from separation.policies.regrasp.config import RECIPES
from separation.policies.regrasp.evaluate import (
    evaluate,
    format_table,
    run_episodes,
    summarise_results,
)
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.regrasp.scenes import EVALUATION
from separation.sim_bridge.regrasp.vector_env import RegraspVectorEnv
from tests.policies.regrasp.rig import Rig

ENV_CONFIG = RECIPES["regrasp"].create_env_config()


def return_zero_action(inputs, state):
    return {"action": np.zeros((len(state), 2))}, state


def test_evaluate_bundled_policy_exceeds_best_published_metrics():
    result = evaluate(Policy("regrasp"), 200, 0, None)
    assert result["success_rate"] > 0.992
    assert result["mean_attempts"] < 2.76
    assert result["mean_excess_force"] < 0.137


def test_evaluate_2f85_policy_succeeds_on_boxes():
    result = evaluate(Policy("regrasp-2f85"), 20, 0, None)
    assert result["boxes"]["all boxes"]["episodes"] == 60
    assert result["boxes"]["all boxes"]["success_rate"] > 0.95
    rows = format_table(result)
    assert {len(row) for row in rows} == {7}
    assert rows[-1][-1] == "2.43"


def test_evaluate_false_stable_counts_as_failure():
    results = run_episodes(
        ENV_CONFIG, return_zero_action, 0, lambda a, _: a.regrasps == 0, 120, seed=0
    )
    simulator = RegraspVectorEnv(ENV_CONFIG, 120, EVALUATION, 0)
    assert np.array_equal(results["weight_n"], simulator.plant.weight_n)
    result = summarise_results(results)
    assert result["success_rate"] < 0.1
    assert result["false_stable"] == 120 - results["stable"].sum()


def test_summarise_results_averages_only_successes():
    stable = np.array([True, False, True])
    results = {"stable": stable, "accepted": stable, "diverged": ~stable}
    result = summarise_results(
        results | {"regrasps": np.array([1, 10, 2]), "excess_force": np.eye(3)[0]}
    )
    assert (result["mean_attempts"], result["mean_excess_force"]) == (1.5, 0.5)
    assert result["success_rate"] == pytest.approx(2 / 3)
    assert result["diverged"] == 1


@pytest.mark.parametrize("name", ["regrasp-cnn", "regrasp-transformer"])
def test_baseline_policies_run_in_controller_without_ground_truth(name):
    rig = Rig(name)
    assert not rig.policy.meta.needs_truth
    for index in range(2):
        trial = rig.run_trial(index=index)
        assert trial.outcome["success"] or trial.outcome["attempts"] == 10
