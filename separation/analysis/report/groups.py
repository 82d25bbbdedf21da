"""Statistics of a group: the trials of one directory that share task, source and scene."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from separation.analysis.report.entries import ReportEntry, supports_sim_to_real
from separation.analysis.report.spec import load_report_spec
from separation.analysis.sim_to_real.analysis import analyse_gap, simulate_trials
from separation.core.errors import SeparationError
from separation.policies.runtime.policy_file import Policy
from separation.trials.record import GROUND_TRUTH_LABEL, Trial
from separation.trials.run_config import POLICY_FILE
from separation.trials.summary import compute_metrics, format_outcome_word
from separation.trials.table import get_verdict

LATENCY_QUANTILES = np.r_[np.linspace(0, 0.99, 100), 0.995, 0.999]


def format_policy_label(trial: Trial) -> str:
    """Return the policy's name and hash prefix, which distinguishes files with the same name."""
    label = f"{trial.policy} {trial.policy_sha256[:8]}"
    return f"{label} ({GROUND_TRUTH_LABEL})" if trial.uses_ground_truth else label


BREAKDOWNS: dict[str, Callable[[Trial], Any]] = {
    "target": lambda trial: trial.target,
    "policy": format_policy_label,
    "condition": lambda trial: trial.condition,
    "judged_by": lambda trial: trial.judged_by,
    "clock": lambda trial: "lock-step" if trial.lockstep else "real time",
}


def group_by[T](items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def summarise_group(entries: Sequence[ReportEntry], simulation_count: int) -> dict[str, Any]:
    """Return one item of the JSON key `groups`. A `simulation_count` of 0 leaves `gaps` empty."""
    trials = [entry.trial for entry in entries if entry.trial]
    task, source = trials[0].task, trials[0].source
    breakdowns: dict[str, list[dict[str, Any]]] = {name: [] for name in BREAKDOWNS}
    for name, key in BREAKDOWNS.items():
        subsets = group_by(trials, key)
        for value in sorted(subsets, key=get_sort_key):
            row = {"value": value, **compute_metrics(task, subsets[value])}
            if name == "clock":
                row["latency_quantiles_ms"] = _compute_latency_quantiles(subsets[value])
            breakdowns[name].append(row)
    verdicts = group_by(trials, get_verdict)
    verdict_order = load_report_spec(task).verdicts or sorted(filter(None, verdicts))
    has_gaps = simulation_count and supports_sim_to_real(trials[0])
    return {
        **compute_metrics(task, trials),
        "source": source,
        "incomplete": sum(not entry.complete for entry in entries),
        "by": breakdowns,
        "fault_counts": dict(Counter(t.fault for t in trials if t.fault).most_common()),
        "verdicts": {
            verdict: dict(Counter(map(format_outcome_word, verdicts[verdict])))
            for verdict in verdict_order
            if verdict in verdicts
        },
        "limits": _summarise_limits(entries),
        "gaps": _analyse_gaps(entries, simulation_count) if has_gaps else [],
    }


def get_sort_key(value: Any) -> tuple[bool, Any]:
    """Return a key that sorts None last."""
    return value is None, value


def _compute_latency_quantiles(trials: Sequence[Trial]) -> list[list[float]]:
    """Return (latency in ms, cumulative fraction of ticks) pairs."""
    if not (latencies_ms := [value for trial in trials for value in trial.latencies_ms]):
        return []
    quantiles_ms = np.quantile(latencies_ms, LATENCY_QUANTILES)
    return np.c_[quantiles_ms, LATENCY_QUANTILES].round(4).tolist()


def _summarise_limits(entries: Sequence[ReportEntry]) -> dict[str, dict[str, Any]]:
    summary = {}
    for name in dict.fromkeys(name for entry in entries for name in entry.limited_ticks):
        known = [entry for entry in entries if name in entry.limited_ticks]
        counts = [entry.limited_ticks[name] for entry in known]
        summary[name] = {
            "ticks": sum(counts),
            "share": sum(counts) / sum(entry.tick_count for entry in known),
            "trials": sum(count > 0 for count in counts),
        }
    return summary


def _analyse_gaps(entries: Sequence[ReportEntry], simulation_count: int) -> list[dict[str, Any]]:
    """Return one sim-to-real analysis for each combination of policy and robot file."""

    def get_setup_key(entry: ReportEntry) -> tuple[str, str]:
        assert entry.trial is not None
        assert entry.robot is not None
        return format_policy_label(entry.trial), entry.robot.model_dump_json(
            exclude={"timeouts", "policy"}
        )

    readable = [entry for entry in entries if entry.robot and not entry.problem]
    return [
        {
            "policy": label,
            "trials": len(subset),
            "alarms": 0,
            "findings": [],
            **_analyse_setup(subset, simulation_count),
        }
        for (label, _), subset in group_by(readable, get_setup_key).items()
    ]


def _analyse_setup(entries: Sequence[ReportEntry], simulation_count: int) -> dict[str, Any]:
    usable = [entry for entry in entries if entry.features]
    if not (usable and (robot := usable[0].robot) and (path := usable[0].policy_file)):
        return {"note": f"The recorded policy is missing. Put it with the bags as {POLICY_FILE}."}
    targets = sorted((entry.trial.target for entry in usable if entry.trial), key=get_sort_key)
    # Sample the sorted targets at even intervals, to reproduce the recorded distribution.
    sampled_targets = [
        targets[index * len(targets) // simulation_count] for index in range(simulation_count)
    ]
    try:
        policy = Policy(path)
        simulated = list(simulate_trials(robot, policy, sampled_targets, simulation_count))
    except SeparationError as error:
        return {"note": f"This robot cannot be simulated. {error}"}
    return analyse_gap(
        [entry.features for entry in usable if entry.features], simulated, robot, policy
    )
