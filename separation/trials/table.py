"""Conversion of trials to table rows and CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from separation.policies.runtime.controller import VERDICT
from separation.trials.record import Trial
from separation.trials.summary import compute_latency_ms

_FIELDS = ("id", "task", "source", "policy", "policy_sha256", "target", "condition", "success")
_FORMULA_STARTS = ("=", "+", "-", "@")


def get_verdict(trial: Trial) -> str | None:
    """Return the policy's own assessment of the trial, if any. It never determines `success`."""
    verdict = trial.estimates.get(VERDICT)
    return None if verdict is None else str(np.ravel(verdict)[0])


def build_trial_row(bag: Path, trial: Trial, complete: bool) -> dict[str, Any]:
    row = {
        "bag": str(bag),
        **{
            name: getattr(trial, name)
            for name in (*_FIELDS, "judged_by", "fault", "uses_ground_truth")
        },
        "verdict": get_verdict(trial),
        "complete": complete,
        "ticks": trial.ticks,
        "missed_ticks": trial.missed_ticks,
        **{f"latency_{name}_ms": value for name, value in compute_latency_ms([trial]).items()},
    }
    return row | {name: value for name, value in trial.metrics.items() if name not in row}


def as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer.writerow(map(_escape_formula, names))
    writer.writerows([_escape_formula(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _escape_formula(value: Any) -> Any:
    """Prefix text such as =1+1 with an apostrophe, so that a spreadsheet does not evaluate it."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
