import itertools
import math

import numpy as np
import pytest

from separation.core.errors import ConfigError
from separation.dispense.batches import (
    Batch,
    compute_exact_probability,
    list_available_batches,
    split_order,
)
from separation.policies.pellets.verdict import Rates


def create_rates(successes, done, done_successes, episodes=1000):
    return Rates(episodes=episodes, successes=successes, done=done, done_successes=done_successes)


def get_split_counts(count, measured, exact_probability, verify=True):
    return [
        p.count
        for p in split_order(count, list_available_batches(measured, verify), exact_probability)
    ]


def test_split_order_returns_fastest_split_that_reaches_probability():
    measured = {
        1: create_rates(950, 900, 899),
        3: create_rates(750, 600, 582),
    }  # A `done` batch is exact in 99.8 % of cases for count 1, and 96.8 % for count 3.
    assert get_split_counts(6, measured, 0.90) == [3, 3]
    assert get_split_counts(6, measured, 0.95) == [3, 1, 1, 1]
    assert get_split_counts(6, measured, 0.98) == get_split_counts(6, measured, 1.0) == [1] * 6


def test_split_order_target_never_accepted_is_used_only_without_verification():
    measured = {1: create_rates(900, 800, 790), 2: create_rates(990, 0, 0)}
    assert get_split_counts(4, measured, 0.0) == [1, 1, 1, 1]
    assert get_split_counts(4, measured, 0.0, verify=False) == [2, 2]


def test_split_order_small_sample_ranks_below_large_sample():
    assert get_split_counts(
        2, {1: create_rates(950, 900, 893), 2: create_rates(800, 10, 10)}, 1.0
    ) == [1, 1]


def test_split_order_unreachable_count_raises_error():
    with pytest.raises(ConfigError, match="only 2 at a time, which never adds up to 5"):
        get_split_counts(5, {2: create_rates(900, 800, 790)}, 0.9)


def test_max_rejection_count_bounds_false_empty_probability():
    for done in (200, 500, 850):
        (candidate,) = list_available_batches({1: create_rates(900, done, done)}, True)
        assert 1e-8 < (1 - done / 1000) ** candidate.max_rejection_count < 1e-5


@pytest.mark.parametrize("seed", range(20))
def test_split_order_random_batches_match_exhaustive_search(seed):
    generator = np.random.default_rng(seed)
    count, required_probability = int(generator.integers(1, 26)), generator.uniform(0.7, 1)
    candidates = [
        Batch(
            count=n,
            mean_grasp_count=generator.uniform(1, 4),
            exact_probability=generator.uniform(0.95, 1),
            max_rejection_count=5,
        )
        for n in (1, 2, 3)
    ]
    all_splits = [
        (
            sum(
                n * candidate.mean_grasp_count
                for n, candidate in zip(use_counts, candidates, strict=True)
            ),
            math.prod(
                candidate.exact_probability**n
                for n, candidate in zip(use_counts, candidates, strict=True)
            ),
        )
        for use_counts in itertools.product(range(26), range(13), range(9))
        if use_counts[0] + 2 * use_counts[1] + 3 * use_counts[2] == count
    ]
    sufficient_splits = [split for split in all_splits if split[1] >= required_probability]
    best = (
        min(sufficient_splits) if sufficient_splits else max(all_splits, key=lambda split: split[1])
    )
    chosen = split_order(count, candidates, required_probability)
    assert sum(batch.count for batch in chosen) == count
    assert (
        sum(p.mean_grasp_count for p in chosen),
        compute_exact_probability(chosen),
    ) == pytest.approx(best)
