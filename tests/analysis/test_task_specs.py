"""The report takes everything task-specific from the `TaskSpec`, and works without it."""

import base64
import json
import zlib
from dataclasses import replace

import pytest

from separation.analysis.report.result import DirectoryReport
from separation.policies.pellets import task_spec
from tests.analysis.bags import copy_run, update_trial


def get_plot_lines(entry):
    plots = json.loads(zlib.decompress(base64.b64decode(entry.plots)))["plots"]
    return {plot["title"]: [line["name"] for line in plot["lines"]] for plot in plots}


@pytest.fixture
def run_directory(runs, tmp_path):
    directory = copy_run(runs["pellets"], tmp_path / "run")
    bags = sorted(directory.glob("trial-*"))
    for bag, verdict in zip(bags, ("wrong", "done", "custom"), strict=True):
        update_trial(bag, source="emulation", estimates={"verdict": verdict})
    return directory


def test_report_task_with_spec_uses_its_plots_and_verdicts(run_directory):
    report = DirectoryReport.from_directory(run_directory, 0)
    assert "Belief: parts held" in get_plot_lines(report.entries[0])
    assert list(report.groups[0]["verdicts"]) == ["done", "wrong"]


def test_report_task_without_spec_is_generic(run_directory, monkeypatch):
    generic_task = replace(task_spec.TASK_SPEC, report_plots=None)
    monkeypatch.setattr(task_spec, "TASK_SPEC", generic_task)
    report = DirectoryReport.from_directory(run_directory, 10)
    (group,) = report.groups
    assert (report.problems, group["trials"], group["gaps"]) == ([], 3, [])
    assert list(group["verdicts"]) == ["custom", "done", "wrong"]
    lines = get_plot_lines(report.entries[0])
    assert {"hand/joint_states", "skin/taxels", "hand/command"} <= lines.keys()
    assert lines["hand/command"] == list("012345")
    assert "Belief: parts held" not in lines
