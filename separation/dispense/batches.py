"""Splitting an order into batches: the target counts of its deliveries."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field, PositiveInt

from separation.core.config import Config
from separation.core.errors import ConfigError
from separation.core.statistics import compute_wilson_interval
from separation.policies.pellets.verdict import Rates

FALSE_EMPTY_PROBABILITY = 1e-5
"""Accepted probability, per delivery, of reporting a full box as empty."""
MIN_REJECTION_LIMIT, MAX_REJECTION_LIMIT = 5, 200


class Batch(Config):
    """One delivery of `count` parts, with statistics derived from the policy's measured rates."""

    count: PositiveInt
    mean_grasp_count: float = Field(ge=1, alias="grasps")
    """Expected number of grasps until one is accepted."""
    exact_probability: float = Field(gt=0, le=1, alias="exact")
    """Probability that the accepted grasp contains exactly `count` parts."""
    max_rejection_count: PositiveInt = Field(alias="patience")
    """After this many consecutive rejected grasps, the box is reported as empty."""


def list_available_batches(rates: Mapping[int, Rates], verify: bool) -> list[Batch]:
    """Return a batch for each target count with at least one correct delivery in `rates`."""
    candidates = []
    for count, rate in rates.items():
        delivered_count, correct_count = (
            (rate.done, rate.done_successes) if verify else (rate.episodes, rate.successes)
        )
        if not 0 < correct_count <= delivered_count <= rate.episodes:
            continue
        rejection_probability = 1 - compute_wilson_interval(delivered_count, rate.episodes)[0]
        max_rejection_count = math.ceil(
            math.log(FALSE_EMPTY_PROBABILITY) / math.log(rejection_probability)
        )
        candidates.append(
            Batch(
                count=count,
                mean_grasp_count=rate.episodes / delivered_count,
                exact_probability=(correct_count + 1) / (delivered_count + 2),  # Laplace smoothing.
                max_rejection_count=min(
                    max(max_rejection_count, MIN_REJECTION_LIMIT), MAX_REJECTION_LIMIT
                ),
            )
        )
    return candidates


def split_order(count: int, candidates: Sequence[Batch], exact_probability: float) -> list[Batch]:
    """Split `count` parts into batches, with the fewest grasps that reach `exact_probability`.

    If no split reaches it, return the most probably exact one. A grasp's duration does not depend
    on its target, so the fewest grasps are also the fastest.
    """
    # fronts[n] is the Pareto front of the splits of n parts. Its columns are the expected grasp
    # count, -log(exact probability), and the use count of each candidate.
    fronts = [np.zeros((1, 2 + len(candidates)))]
    steps = np.c_[
        [(c.mean_grasp_count, -math.log(c.exact_probability)) for c in candidates],
        np.eye(len(candidates)),
    ]
    for total in range(1, count + 1):
        extended_splits = [
            fronts[total - candidate.count] + step
            for candidate, step in zip(candidates, steps, strict=True)
            if candidate.count <= total
        ]
        splits = np.concatenate([fronts[0][:0], *extended_splits])
        mean_grasp_count, risk = splits[:, :2].round(9).T
        order = np.lexsort((risk, mean_grasp_count))
        min_earlier_risk = np.minimum.accumulate(np.r_[np.inf, risk[order]])[:-1]
        fronts.append(splits[order[risk[order] < min_earlier_risk]])
    if not len(front := fronts[count]):
        sizes = " and ".join(str(candidate.count) for candidate in candidates)
        raise ConfigError(
            f"The policy delivers only {sizes} at a time, which never adds up to {count}. "
            "Order another number, or choose another policy."
        )
    sufficient_indices = np.flatnonzero(np.exp(-front[:, 1]) >= exact_probability)
    use_counts = front[sufficient_indices[0] if len(sufficient_indices) else -1, 2:].astype(int)
    batches = [
        candidate
        for candidate, use_count in zip(candidates, use_counts, strict=True)
        for _ in range(use_count)
    ]
    return sorted(batches, key=lambda batch: -batch.count)


def compute_exact_probability(batches: Sequence[Batch]) -> float:
    return math.prod(batch.exact_probability for batch in batches)


def describe_split(batches: Sequence[Batch]) -> str:
    use_counts = Counter(batch.count for batch in batches)
    return (
        f"{' + '.join(f'{use_count} × {count}' for count, use_count in use_counts.items())}: about "
        f"{sum(batch.mean_grasp_count for batch in batches):.1f} grasps, and "
        f"{100 * compute_exact_probability(batches):.1f} % exact by the policy's simulated rates"
    )
