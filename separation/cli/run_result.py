"""Finalisation of a run: recover truncated bags, and print the result."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from separation.cli.output import print_table
from separation.core.errors import ConfigError, StorageError
from separation.core.statistics import format_score
from separation.trials.bag import recover_bag
from separation.trials.faults import Fault, FaultCode
from separation.trials.reading import read_bag
from separation.trials.record import GROUND_TRUTH_LABEL, Trial, load_trial, save_trial
from separation.trials.run_config import RunConfig
from separation.trials.storage import find_trial_directories
from separation.trials.summary import format_outcome, summarise_trials
from separation.trials.topics import POLICY_TICK


def finalise_trials(run_config: RunConfig) -> dict[Path, Trial]:
    """Return each trial by the path of its readable bag. Call after every node has exited."""
    stop_reason = run_config.get_stop_reason()
    return dict(
        _finalise_trial(bag, stop_reason)
        for bag in find_trial_directories(run_config.run_directory)
    )


def finish_run(run_config: RunConfig, as_json: bool) -> Fault | None:
    """Finalise the trials, print the result, and return the reason for any early stop."""
    stop_reason, trials = run_config.get_stop_reason(), finalise_trials(run_config)
    summary = summarise_trials(run_config.robot.task, trials)
    summary.update(
        folder=str(run_config.run_directory), stopped=stop_reason.message if stop_reason else None
    )
    summary |= run_config.model_dump(include={"replaced_drivers"}) if run_config.emulate else {}
    if as_json:
        print(json.dumps(summary))
    elif trials:
        rows = [["Trial", "Target", "Judged by", "Outcome"]]
        for trial in trials.values():
            goal = " ".join(str(part) for part in (trial.target, trial.condition) if part)
            rows.append([trial.directory_name, goal or "-", trial.judged_by, format_outcome(trial)])
        print_table(rows)
        print(f"\nTrials   {summary['episodes']} judged\nSuccess  {format_score(summary)}")
        if summary["uses_ground_truth"]:
            print(f"Policy   {run_config.policy} {GROUND_TRUTH_LABEL}")
        for key, value in summary.items():
            if key.startswith("mean_") and value is not None:
                print(f"Mean     {key.removeprefix('mean_').replace('_', ' ')} {value:.3g}")
        if (median_ms := summary["latency_ms"]["p50"]) is not None:
            print(f"Latency  median {median_ms:.1f} ms, {summary['missed_ticks']} missed ticks")
        print(f"Bags     {run_config.run_directory}")
    sys.stdout.flush()
    return stop_reason


def _finalise_trial(bag: Path, stop_reason: Fault | None) -> tuple[Path, Trial]:
    """Store `stop_reason` as the fault of an unfinished trial, and recover its bag if truncated."""
    trial = load_trial(bag)
    with suppress(StorageError, ConfigError):  # Report the other trials even on a full disk.
        if trial.fault_code is FaultCode.UNFINISHED and stop_reason:
            trial = trial.with_changes(
                fault=stop_reason.message, fault_code=stop_reason.code, **_read_timing(bag)
            )
            save_trial(bag, trial)
        bag = recover_bag(bag)
    return bag, trial


def _read_timing(bag: Path) -> dict[str, Any]:
    """Return the timing fields of a trial record, for a trial node that did not publish them."""
    ticks = []
    with suppress(ConfigError):
        ticks = [message.value for message in read_bag(bag).iter_messages([POLICY_TICK])]
    return {
        "ticks": len(ticks),
        "missed_ticks": ticks[-1]["missed_ticks"] if ticks else 0,
        "latencies_ms": [round(tick["latency_ms"], 3) for tick in ticks],
    }
