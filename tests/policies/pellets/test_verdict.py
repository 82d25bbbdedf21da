import numpy as np
import pytest

from separation.policies.pellets.episodes import EpisodeResults
from separation.policies.pellets.evaluate import compute_calibration_error, summarise_results
from separation.policies.pellets.verdict import Rates, Thresholds
from separation.policies.runtime.policy_file import Policy
from tests.policies.stubs import write_stub_policy


def sample_calibrated_outcomes(seed, size=50_000):
    generator = np.random.default_rng(seed)
    confidences = generator.beta(0.8, 0.1, size)
    return confidences, generator.random(size) < confidences


def test_thresholds_keep_precision_on_held_out_episodes():
    thresholds = Thresholds.fit(
        *sample_calibrated_outcomes(0), done_precision=0.99, wrong_precision=0.9
    )
    confidences, successes = sample_calibrated_outcomes(1)
    verdicts = thresholds.classify_probabilities(confidences)
    assert successes[verdicts == "done"].mean() == pytest.approx(0.99, abs=0.002)
    assert successes[verdicts == "wrong"].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("size", [0, 20])
def test_thresholds_from_too_few_episodes_always_give_unsure(size):
    thresholds = Thresholds.fit(np.ones(size), np.ones(size, bool), 0.99, 0.9)
    assert thresholds.classify_probabilities([0.0, 1.0, np.nan]).tolist() == ["unsure"] * 3


def test_calibration_error_equals_probability_minus_frequency():
    assert compute_calibration_error(*sample_calibrated_outcomes(0)) < 0.005
    assert compute_calibration_error(np.full(10, 0.95), np.arange(10) < 7) == pytest.approx(0.25)


def test_summarise_results_matches_manual_counts(tmp_path):
    settings = {"verdict_thresholds": {"2": {"done_above": 0.9, "wrong_below": 0.1}}}
    policy = Policy(write_stub_policy(tmp_path / "stub.onnx", settings=settings))
    probabilities = np.zeros((5, 13))
    probabilities[:, 2] = 0.99, 0.99, 0.99, 0.5, 0.01
    count = np.array([2, 3, -1, 2, 1])
    results = EpisodeResults(count, count < 0, probabilities, np.full(5, 0.5))
    expected = {"success_rate": 0.4, "done_rate": 0.6, "done_precision": 1 / 3, "wrong_rate": 0.2}
    expected |= {"wrong_precision": 1, "too_few": 1, "too_many": 1, "diverged": 1}
    assert (
        expected.items()
        <= summarise_results(policy, results, np.full(5, 2))["targets"]["2"].items()
    )


def test_rates_from_verdicts_counts_all_and_done_successes():
    verdicts = np.array(["done", "done", "done", "unsure", "wrong"])
    rates = Rates.from_verdicts(verdicts, np.array([True, True, False, True, False]))
    assert rates == Rates(episodes=5, successes=3, done=3, done_successes=2)
