"""Render the report as a self-contained HTML page and as CSV."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from separation.analysis.report.groups import BREAKDOWNS, get_sort_key, group_by
from separation.analysis.report.result import (
    DirectoryReport,
    describe_refused_differences,
    label_group,
)
from separation.core.statistics import format_difference, format_score
from separation.trials.record import GROUND_TRUTH_LABEL
from separation.trials.summary import format_outcome_word
from separation.trials.table import as_csv, build_trial_row

ASSETS = Path(__file__).parent / "assets"


def render_page(
    reports: Sequence[DirectoryReport], differences: Sequence[Mapping[str, Any]]
) -> str:
    names = format_directory_names(reports)
    columns = [
        group | {"label": f"{name}, " * (len(reports) > 1) + label_group(group, reports)}
        for name, report in zip(names, reports, strict=True)
        for group in report.groups
    ]
    tasks = [
        {
            "name": task,
            "columns": part,
            "breakdowns": _build_breakdown_rows(part),
            "differences": [
                describe_difference(d, names) for d in differences if d["task"] == task
            ],
            "limits": list(dict.fromkeys(name for column in part for name in column["limits"])),
        }
        for task, part in group_by(columns, lambda column: column["task"]).items()
    ]
    trials = [
        row | {"folder": name, "outcome": format_outcome_word(entry.trial), "plots": entry.plots}
        for name, report in zip(names, reports, strict=True)
        for row, entry in zip(report.list_rows(), report.entries, strict=True)
        if entry.trial
    ]
    script = "".join((ASSETS / name).read_text("utf-8") for name in ("plots.js", "page.js"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        {
            "score": format_score,
            "number": format_number,
            "percent": format_percent,
            "range": format_range,
        }
    )
    return environment.get_template("page.html").render(
        names=names,
        reports=reports,
        refusals=describe_refused_differences(*reports) if len(reports) > 1 else [],
        tasks=tasks,
        trials=trials,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("separation"),
    )


def render_csv(reports: Sequence[DirectoryReport]) -> str:
    rows = [
        build_trial_row(entry.bag, entry.trial, entry.complete)
        | {"folder": name, "problem": entry.problem, "repeated": entry.repeated}
        | {
            f"{limit.replace(' ', '_')}_limit_ticks": ticks
            for limit, ticks in entry.limited_ticks.items()
        }
        for name, report in zip(format_directory_names(reports), reports, strict=True)
        for entry in report.entries
        if entry.trial
    ]
    return as_csv(rows)


def format_directory_names(reports: Sequence[DirectoryReport]) -> list[str]:
    """Return the directories' base names, or their full paths if the base names are equal."""
    names = [report.directory.name for report in reports]
    return names if len(set(names)) == len(names) else [str(report.directory) for report in reports]


def describe_difference(result: Mapping[str, Any], names: Sequence[str]) -> str:
    return (
        f"{result['task']}: {names[1]} ({result['source']}) against {names[0]} "
        f"({result['base_source']}), {format_difference(dict(result))}"
        + (f"; {GROUND_TRUTH_LABEL}" if result["uses_ground_truth"] else "")
    )


def describe_finding(finding: Mapping[str, Any]) -> str:
    text = f"{finding['label']}: {format_number(finding['value'])} {finding['unit']}".rstrip()
    if finding["unit"]:
        text += f" ({format_range(finding['interval_95'])})"
        text += f", simulated {format_range(finding['simulated'])}"
    return (
        f"ALARM {text}. {finding['advice']}" if finding["alarm"] else f"{text}. Training covers it."
    )


def format_number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 4) + 0.0:.3g}"
    return "–" if value is None else str(value)


def format_percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:.1f} %"


def format_range(values: Sequence[float] | None) -> str:
    return " to ".join(dict.fromkeys(map(format_number, values))) if values else format_number(None)


def _build_breakdown_rows(columns: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return a row for each value of each breakdown, with a cell for each column."""
    rows: list[dict[str, Any]] = [
        {"by": "", "value": "all", "cells": list(map(_select_score_keys, columns))}
    ]
    for name in BREAKDOWNS:
        parts = [{part["value"]: part for part in column["by"][name]} for column in columns]
        values = sorted({value for part in parts for value in part}, key=get_sort_key)
        if values != [None] and (name != "clock" or len(values) > 1):
            rows += [
                {
                    "by": name.replace("_", " "),
                    "value": "none" if value is None else str(value),
                    "cells": [
                        _select_score_keys(part[value]) if value in part else None for part in parts
                    ],
                }
                for value in values
            ]
    return rows


def _select_score_keys(metrics: Mapping[str, Any]) -> dict[str, Any]:
    keys = ("success_rate", "interval_95", "episodes", "unjudged", "faults")
    return {key: metrics[key] for key in keys}
