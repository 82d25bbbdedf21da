"""Aggregate metrics of a set of trials, shared by a run's result and by reports."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from separation.core.statistics import summarise_successes
from separation.registry import TASKS
from separation.trials.record import Trial


def summarise_trials(task: str, trials: Mapping[Path, Trial]) -> dict[str, Any]:
    """Return `compute_metrics` for `trials` (keyed by bag path), with one row for each trial."""
    fields = {"success", "judged_by", "fault", "target", "condition", "metrics"}
    rows = [{"bag": str(bag), **trial.model_dump(include=fields)} for bag, trial in trials.items()]
    return compute_metrics(task, trials.values()) | {"trials": rows}


def compute_metrics(task: str, trials: Collection[Trial]) -> dict[str, Any]:
    """Return the success rate, fault count, timing and the task's mean metrics.

    A fault before the outcome counts as a failure. Unlabelled trials are excluded from the rate.
    """
    outcomes = [trial.success for trial in trials if trial.success is not None]
    metrics = {
        "task": task,
        **summarise_successes(outcomes),
        "uses_ground_truth": any(trial.uses_ground_truth for trial in trials),
        "unjudged": len(trials) - len(outcomes),
        "faults": sum(trial.fault is not None for trial in trials),
        "latency_ms": compute_latency_ms(trials),
        "missed_ticks": sum(trial.missed_ticks for trial in trials),
    }
    for name in TASKS[task].mean_metrics if task in TASKS else ():
        values = [t.metrics[name] for t in trials if t.success and name in t.metrics]
        metrics[f"mean_{name}"] = float(np.mean(values)) if values else None
    return metrics | {"trials": len(trials)}


def compute_latency_ms(trials: Iterable[Trial]) -> dict[str, float | None]:
    values = [value for trial in trials for value in trial.latencies_ms]
    p50, p99 = np.percentile(values, (50, 99)).tolist() if values else (None, None)
    return {"p50": p50, "p99": p99}


def format_outcome_word(trial: Trial) -> str:
    return {True: "success", False: "failure", None: "not judged"}[trial.success]


def format_outcome(trial: Trial) -> str:
    text = format_outcome_word(trial)
    details = [
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in trial.metrics.items()
    ]
    if details:
        text += f" ({', '.join(details)})"
    return f"{text}: {trial.fault}" if trial.fault else text
