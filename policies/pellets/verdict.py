"""Classify a trial as done, unsure or wrong, from the policy's final count probabilities."""

import math

import numpy as np

from separation.core.config import Config
from separation.hardware.signals import Array
from separation.policies.runtime.metadata import Description

COUNT = "count"
"""Name of the estimate that holds the probabilities (13,) of 0 to 12 pellets."""
DONE, UNSURE, WRONG = "done", "unsure", "wrong"
THRESHOLDS_SETTING, RATES_SETTING = "verdict_thresholds", "measured_rates"


class Thresholds(Config):
    """Thresholds on the probability of the target count. The defaults always give `unsure`."""

    done_above: float = 1.0
    wrong_below: float = 0.0

    @classmethod
    def from_policy(cls, metadata: Description, target: int | None) -> "Thresholds":
        stored = metadata.settings.get(THRESHOLDS_SETTING, {}).get(str(target), {})
        return cls.parse(stored, f"The policy's {THRESHOLDS_SETTING}")

    @classmethod
    def fit(
        cls, confidences: Array, successes: Array, done_precision: float, wrong_precision: float
    ) -> "Thresholds":
        """Return the most permissive thresholds that achieve the two precisions on the data."""
        confidences = confidences.astype(float)
        return cls(
            done_above=_find_lowest_threshold(confidences, successes, done_precision),
            wrong_below=1 - _find_lowest_threshold(1 - confidences, ~successes, wrong_precision),
        )

    def classify_probabilities(self, confidences: Array | float) -> Array:
        """Return the verdict for each probability that the count equals the target count."""
        confidences = np.asarray(confidences, float)
        return np.select(
            [confidences > self.done_above, confidences < self.wrong_below], [DONE, WRONG], UNSURE
        )


class Rates(Config):
    """Numbers of successes and `done` verdicts in the calibration episodes of one target count."""

    episodes: int
    successes: int
    done: int
    done_successes: int

    @classmethod
    def from_policy(cls, metadata: Description, target: int) -> "Rates | None":
        stored = metadata.settings.get(RATES_SETTING, {}).get(str(target))
        return None if stored is None else cls.parse(stored, f"The policy's {RATES_SETTING}")

    @classmethod
    def from_verdicts(cls, verdicts: Array, successes: Array) -> "Rates":
        done = verdicts == DONE
        return cls(
            episodes=len(done),
            successes=int(successes.sum()),
            done=int(done.sum()),
            done_successes=int(successes[done].sum()),
        )


def _find_lowest_threshold(confidences: Array, is_correct: Array, precision: float) -> float:
    """Return the lowest threshold above which `is_correct` has `precision`, or 1 if none has.

    Only confidences above 0.5 qualify. One extra failure is added, to penalise small samples.
    """
    order = np.argsort(-confidences, kind="stable")
    confidences, is_correct = confidences[order], is_correct[order]
    precisions = is_correct.cumsum() / np.arange(2, len(is_correct) + 2)
    allowed = (precisions >= precision) & (confidences > 0.5)
    return math.nextafter(confidences[allowed][-1], 0) if allowed.any() else 1.0
