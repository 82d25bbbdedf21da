import numpy as np
import pytest

from separation.core.statistics import (
    compute_rate_difference,
    compute_wilson_interval,
    format_score,
    summarise_successes,
)


def create_result(successes):
    return summarise_successes(successes) | {"successes": list(successes)}


@pytest.mark.parametrize(("successes", "episodes"), [(1, 29), (81, 263), (990, 1000)])
def test_wilson_interval_bounds_have_z_score_of_count(successes, episodes):
    for rate in compute_wilson_interval(successes, episodes):
        z = (successes - episodes * rate) / np.sqrt(episodes * rate * (1 - rate))
        assert abs(z) == pytest.approx(1.96, abs=1e-3)


def test_score_without_episodes_has_no_rate():
    assert format_score(summarise_successes([])) == "not judged"


@pytest.mark.parametrize("paired", [True, False])
def test_difference_interval_has_95_percent_coverage(paired):
    generator, covered = np.random.default_rng(0), []
    make = create_result if paired else summarise_successes
    for _ in range(1000):
        hardness = generator.random(200)
        again = np.where(generator.random(200) < 0.7 * paired, hardness, generator.random(200))
        low, high = compute_rate_difference(make(again < 0.9), make(hardness < 0.8))["interval_95"]
        covered.append(low < 0.1 < high)
    assert 0.93 < np.mean(covered) < 0.975


def test_difference_paired_interval_is_narrower_than_unpaired():
    before, after = np.arange(200) < 150, np.arange(200) < 160
    assert (
        compute_rate_difference(create_result(after), create_result(before))["interval_95"][0] > 0
    )
    assert (
        compute_rate_difference(summarise_successes(after), summarise_successes(before))[
            "interval_95"
        ][0]
        < 0
    )
