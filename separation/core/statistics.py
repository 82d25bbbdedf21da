"""Success rates, their confidence intervals, and their text formats."""

import math
from collections.abc import Collection
from typing import Any

Z_95 = 1.959964


def compute_wilson_interval(successes: int, episodes: int) -> tuple[float, float]:
    """Return the 95 % Wilson score interval, which remains valid for rates near 0 and 1."""
    if episodes == 0:
        return 0.0, 1.0
    centre = (successes + Z_95**2 / 2) / (episodes + Z_95**2)
    spread = math.sqrt(successes * (episodes - successes) / episodes + Z_95**2 / 4)
    half = Z_95 * spread / (episodes + Z_95**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def summarise_successes(successes: Collection[bool]) -> dict[str, Any]:
    """Return `episodes`, `success_rate` (None without episodes) and `interval_95`."""
    episodes, count = len(successes), int(sum(successes))
    return {
        "episodes": episodes,
        "success_rate": count / episodes if episodes else None,
        "interval_95": list(compute_wilson_interval(count, episodes)),
    }


def format_score(result: dict[str, Any]) -> str:
    if result["success_rate"] is None:
        return "not judged"
    low, high = result["interval_95"]
    return f"{100 * result['success_rate']:.1f} % ({100 * low:.1f} to {100 * high:.1f})"


def compute_rate_difference(result: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """Return how much more often `result` succeeds than `base`, with Newcombe's 95 % interval.

    Where both list `successes` for the same episodes, their correlation narrows the interval.
    """
    paired = "successes" in result and "successes" in base
    rate, base_rate = result["success_rate"], base["success_rate"]
    correlation = 0.0
    if paired and (variance := rate * (1 - rate) * base_rate * (1 - base_rate)):
        episodes = result["episodes"]
        both = sum(a and b for a, b in zip(result["successes"], base["successes"], strict=True))
        covariance = both / episodes - rate * base_rate
        if covariance > 0:  # Newcombe's continuity correction.
            covariance = max(covariance - 0.5 / episodes, 0)
        correlation = covariance / math.sqrt(variance)

    def combine_margins(first: float, second: float) -> float:
        return math.sqrt(max(first**2 - 2 * correlation * first * second + second**2, 0))

    (low, high), (base_low, base_high) = result["interval_95"], base["interval_95"]
    rate_difference = rate - base_rate
    interval = [
        rate_difference - combine_margins(rate - low, base_high - base_rate),
        rate_difference + combine_margins(high - rate, base_rate - base_low),
    ]
    return {"success_rate": rate_difference, "interval_95": interval, "paired": paired}


def format_difference(result: dict[str, Any]) -> str:
    low, high = result["interval_95"]
    return (
        f"{100 * result['success_rate']:+.1f} points "
        f"(95 % interval {100 * low:+.1f} to {100 * high:+.1f})"
    )


def format_markdown_table(rows: list[list[str]]) -> str:
    """Return `rows` as a Markdown table, with the first row as the heading."""
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n".replace("*", r"\*") for line in lines)
