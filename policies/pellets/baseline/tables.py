"""Tables of the pellet study, as lists of text rows with the header first."""

from typing import Any

from separation.core.statistics import format_difference, format_score
from separation.policies.pellets.baseline import published
from separation.policies.pellets.baseline.evaluate import ESTIMATOR_TARGET
from separation.policies.pellets.baseline.plots import Runs
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS

Rows = list[list[str]]
_TARGETS = [str(target) for target in TARGET_COUNTS]


def build_success_table(runs: Runs) -> Rows:
    rows = [["Policy", "Trained by", "Weights", "Steps", *(f"Keep {t}" for t in _TARGETS)]]
    for symbol, rates in published.SUCCESS.items():
        cells = [f"{100 * rates[target]:.0f} %" if target in rates else "" for target in _TARGETS]
        rows.append([symbol, "the paper", "", f"{published.STEPS / 1e6:g} M a target", *cells])
        rows += [_format_row(run) for run in runs.values() if run["symbol"] == symbol]
    return rows + [
        _format_row(run) for run in runs.values() if run["symbol"] not in published.SUCCESS
    ]


def build_estimator_table(runs: Runs) -> Rows:
    rows = [["Estimator", "Trained by", "Position loss", "Count loss", "Count accuracy"]]
    for run in runs.values():
        if "estimator" in run:
            symbol = run["symbol"]
            if symbol in published.ESTIMATOR:
                rate = published.SUCCESS[symbol][str(ESTIMATOR_TARGET)]
                cells = _format_losses(published.ESTIMATOR[symbol])
                rows.append([symbol, "the paper", *cells, f"{100 * rate:.0f} %"])
            outcome = format_score(run["targets"][str(ESTIMATOR_TARGET)])
            rows.append([symbol, run["policy"], *_format_losses(run["estimator"]), outcome])
    rows[0].append("Success")
    return rows


def build_gap_table(gaps: dict[str, dict[str, Any]]) -> Rows:
    rows = [["Gap", *(f"Keep {target}" for target in _TARGETS)]]
    return rows + [[name, *map(format_difference, cells.values())] for name, cells in gaps.items()]


def _format_row(run: Any) -> list[str]:
    cells = [format_score(run["targets"][t]) if t in run["targets"] else "" for t in _TARGETS]
    sizes = [f"{run['weights'] / 1e3:,.0f} k", f"{run['steps'] / 1e6:.1f} M"]
    return [run["symbol"], run["policy"], *sizes, *cells]


def _format_losses(metrics: dict[str, float]) -> list[str]:
    losses = [f"{metrics[name]:.3f}" for name in ("position_loss", "count_loss")]
    return [*losses, f"{100 * metrics['count_accuracy']:.0f} %"]
