"""Interleaved CPU timing, and the table row that compares a measurement with its baseline."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Row:
    description: str
    measured: str
    baseline: str
    ratios: Sequence[float]
    min_ratio: float = 0.0
    max_ratio: float = math.inf

    def __str__(self) -> str:
        goal = f"at least {self.min_ratio:g}" if self.min_ratio else f"at most {self.max_ratio:g}"
        if not all(self.min_ratio <= ratio <= self.max_ratio for ratio in self.ratios):
            goal += ", **missed**"
        ratios = ", ".join(
            f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}" for ratio in self.ratios
        )
        return f"| {self.description} | {self.measured} | {self.baseline} | {ratios} | {goal} |"


def measure_cpu_ms_per_item(
    methods: Mapping[str, Callable[[], Callable[[Any], object]]], items: Sequence[Any], rounds: int
) -> dict[str, float]:
    """Return the median CPU time per item of each method, a factory that is called every round.

    The methods alternate, so that variations in machine load affect all of them equally.
    """
    times_ms: dict[str, list[float]] = {name: [] for name in methods}
    for _ in range(rounds):
        for name, create_step in methods.items():
            step, start_s = create_step(), time.thread_time()
            for item in items:
                step(item)
            times_ms[name].append(1e3 * (time.thread_time() - start_s) / len(items))
    return {name: statistics.median(values) for name, values in times_ms.items()}
