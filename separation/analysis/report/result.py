"""The report on one directory as plain data, for the HTML page and for `--json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from separation.analysis.report.comparability import (
    fill_missing_robots,
    mark_repeats,
)
from separation.analysis.report.entries import ReportEntry, read_entries
from separation.analysis.report.groups import summarise_group
from separation.analysis.report.spec import load_report_spec
from separation.core.statistics import compute_rate_difference
from separation.trials.reading import ROBOT_ASSUMED
from separation.trials.record import GROUND_TRUTH_LABEL
from separation.trials.storage import find_bags
from separation.trials.summary import compute_metrics
from separation.trials.table import build_trial_row


@dataclass(frozen=True)
class DirectoryReport:
    directory: Path
    entries: list[ReportEntry]
    """The entries whose trial record is readable."""
    groups: list[dict[str, Any]]
    problems: list[str]
    """An error message for each bag that could not be read."""

    @classmethod
    def from_directory(cls, directory: Path, simulation_count: int) -> Self:
        all_entries = read_entries(find_bags(directory), with_features=simulation_count > 0)
        entries = [entry for entry in all_entries if entry.trial]
        robots = fill_missing_robots(entries)
        mark_repeats(entries, robots)
        members: dict[tuple[str, str, str], list[ReportEntry]] = {}
        for entry, robot in zip(entries, robots, strict=True):
            if entry.trial and not entry.repeated:
                describe_scene = load_report_spec(entry.trial.task).describe_scene
                scene = describe_scene(robot) if robot else "unknown scene"
                key = (entry.trial.task, entry.trial.source, scene)
                members.setdefault(key, []).append(entry)
        groups = [
            summarise_group(members[key], simulation_count) | {"scene": key[2]}
            for key in sorted(members)
        ]
        return cls(
            directory, entries, groups, [entry.problem for entry in all_entries if entry.problem]
        )

    @property
    def repeat_count(self) -> int:
        return sum(entry.repeated for entry in self.entries)

    @property
    def notes(self) -> list[str]:
        notes = []
        if len(self.groups) > 1:
            labels = ", ".join(f"{g['task']} in {g['source']} ({g['scene']})" for g in self.groups)
            notes.append(f"{self.directory} mixes {labels}. Each is scored by itself.")
        if self.repeat_count:
            notes.append(
                f"{self.repeat_count} of the trials in {self.directory} repeat another (the same "
                "scene under the same policy, or a copy), and each counts once. "
                "For new scenes, run with another --seed."
            )
        if names := {e.trial.policy for e in self.entries if e.trial and e.trial.uses_ground_truth}:
            notes += [
                f"The policy {name} in {self.directory} {GROUND_TRUTH_LABEL}, which no robot has."
                for name in sorted(names)
            ]
        if assumed := sum(entry.robot_assumed for entry in self.entries):
            notes.append(f"For {assumed} of the trials in {self.directory}: {ROBOT_ASSUMED}")
        return notes

    def list_rows(self) -> list[dict[str, Any]]:
        return [
            build_trial_row(entry.bag, entry.trial, entry.complete)
            | {
                "figures": entry.trial.metrics,
                "limits": entry.limited_ticks,
                "problem": entry.problem,
            }
            | {"repeated": entry.repeated}
            for entry in self.entries
            if entry.trial
        ]

    def build_summary(self) -> dict[str, Any]:
        """Return the `--json` object. With several groups the rates are None, not pooled."""
        trials = [entry.trial for entry in self.entries if entry.trial and not entry.repeated]
        tasks, sources = {t.task for t in trials}, {t.source for t in trials}
        summary = compute_metrics(trials[0].task, trials) | {"source": trials[0].source}
        if len(self.groups) > 1:
            means = [key for key in summary if key.startswith("mean_")]
            summary |= dict.fromkeys(["success_rate", "interval_95", *means])
            summary["latency_ms"] = dict.fromkeys(summary["latency_ms"])
            summary |= {
                key: None for key, n in (("task", tasks), ("source", sources)) if len(n) > 1
            }
        return summary | {
            "folder": str(self.directory),
            "trials": self.list_rows(),
            "repeats": self.repeat_count,
            "groups": self.groups,
            "problems": self.problems,
            "notes": self.notes,
        }


def compute_differences(first: DirectoryReport, second: DirectoryReport) -> list[dict[str, Any]]:
    """Return the success-rate difference of each group in `second` from its base in `first`.

    A base has the same task and scene, and also the same source if there is such a group.
    """
    differences = []
    for group in second.groups:
        bases = [base for base in first.groups if _is_comparable(base, group)]
        for base in [base for base in bases if base["source"] == group["source"]] or bases:
            if group["episodes"] and base["episodes"]:
                labels = {
                    "task": group["task"],
                    "source": group["source"],
                    "base_source": base["source"],
                    "scene": group["scene"],
                    "uses_ground_truth": group["uses_ground_truth"] or base["uses_ground_truth"],
                }
                differences.append(labels | compute_rate_difference(group, base))
    return differences


def describe_refused_differences(first: DirectoryReport, second: DirectoryReport) -> list[str]:
    """Return a message for each group in `second` whose task `first` has only in other scenes."""
    lines = []
    for group in second.groups:
        scenes = sorted({base["scene"] for base in first.groups if base["task"] == group["task"]})
        if scenes and group["scene"] not in scenes:
            lines.append(
                f"No difference is given for {group['task']}: {second.directory} has "
                f"{group['scene']}, and {first.directory} has {', '.join(scenes)}."
            )
    return list(dict.fromkeys(lines))


def label_group(group: dict[str, Any], reports: Sequence[DirectoryReport]) -> str:
    """Return the group's source, plus its scene if `reports` have several scenes for its task."""
    scenes = {g["scene"] for report in reports for g in report.groups if g["task"] == group["task"]}
    parts = [group["source"]] + [group["scene"]] * (len(scenes) > 1)
    return ", ".join(parts + [GROUND_TRUTH_LABEL] * group["uses_ground_truth"])


def _is_comparable(base: dict[str, Any], group: dict[str, Any]) -> bool:
    return (base["task"], base["scene"]) == (group["task"], group["scene"])
