"""`separation report`: one HTML page and a CSV file of recorded trials."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

from separation.cli.output import print_message, print_table
from separation.core.config import expand_user_path
from separation.core.errors import ConfigError
from separation.core.files import create_atomically, find_unused_path, write_new

if TYPE_CHECKING:
    from separation.analysis.report.result import DirectoryReport

CSV_SUFFIX = ".csv"
SIMULATIONS = 60
SIMULATIONS_RANGE = (10, 10_000)


def write_report(
    directory: tyro.conf.Positional[Path],
    other: tyro.conf.Positional[Path | None] = None,
    out: Path | None = None,
    simulations: int = SIMULATIONS,
    json: bool = False,
) -> None:
    """Write a report of success rates, per-trial traces and the sim-to-real gap.

    Args:
        directory: A trial, a run, a directory of runs, or a bag from another recorder.
        other: A second directory, to compare with the first.
        out: A new .html file, or a directory for one. The CSV file goes beside it. By default
            report.html in DIRECTORY, or report-2.html and so on.
        simulations: Number of simulated trials for the sim-to-real comparison; 0 skips it.
        json: Print the result as one JSON object.
    """
    from separation.analysis.report.page import render_csv, render_page
    from separation.analysis.report.result import compute_differences, describe_refused_differences

    minimum, maximum = SIMULATIONS_RANGE
    if simulations and not minimum <= simulations <= maximum:
        raise ConfigError(
            f"Cannot compare with {simulations} simulations. Give 0, or {minimum} to {maximum}."
        )
    directories = [expand_user_path(path).resolve() for path in (directory, other) if path]
    html_path = _choose_html_path(directories[0], out)
    reports = [_load_report(path, simulations) for path in directories]
    differences = compute_differences(*reports) if other else []
    for line in describe_refused_differences(*reports) if other else []:
        print_message(line)
    # The CSV write is nested in the HTML write, so that a failure of either leaves no file.
    with create_atomically(html_path, overwrite=False) as temporary_path:
        temporary_path.write_bytes(render_page(reports, differences).encode(errors="replace"))
        write_new(_get_csv_path(html_path), render_csv(reports).encode(errors="replace"))
    if json:
        result = reports[0].build_summary() | {
            "html": str(html_path),
            "csv": str(_get_csv_path(html_path)),
        }
        if other:
            result |= {"other": reports[1].build_summary(), "differences": differences}
        print(dumps(result))
    else:
        _print_summary(reports, differences)
        print(f"\nPage   {html_path}\nTable  {_get_csv_path(html_path)}")


def _get_csv_path(html_path: Path) -> Path:
    return html_path.with_suffix(CSV_SUFFIX)


def _choose_html_path(directory: Path, output_path: Path | None) -> Path:
    """Return an unused path for the HTML file. Called first, so that a wrong --out fails early."""
    from separation.trials.storage import find_bags

    if output_path and output_path.suffix.lower() in (".html", ".htm"):
        html_path = expand_user_path(output_path).resolve()
        if existing := [path for path in (html_path, _get_csv_path(html_path)) if path.exists()]:
            raise ConfigError(f"{existing[0]} already exists. Move it away, or give another --out.")
        return html_path
    first_bag = find_bags(directory)[0]
    if output_path:
        directory = expand_user_path(output_path).resolve()
    elif directory.is_relative_to(first_bag):  # Never write into a bag's directory.
        directory = first_bag.parent
    return find_unused_path("report", ".html", directory, beside=CSV_SUFFIX)


def _load_report(directory: Path, simulations: int) -> "DirectoryReport":
    from separation.analysis.report.result import DirectoryReport

    report = DirectoryReport.from_directory(directory, simulations)
    lines = report.problems + report.notes
    for line in lines if report.entries else lines[:-1]:
        print_message(line)
    if not report.entries:
        raise ConfigError(lines[-1])
    return report


def _print_summary(reports: list["DirectoryReport"], differences: list[dict[str, Any]]) -> None:
    from separation.analysis.report.page import (
        describe_difference,
        describe_finding,
        format_directory_names,
    )
    from separation.analysis.report.result import label_group
    from separation.core.statistics import format_score

    names = format_directory_names(reports)
    groups = [(name, g) for name, report in zip(names, reports, strict=True) for g in report.groups]
    counts = {"Not judged": "unjudged", "Faults": "faults", "Incomplete": "incomplete"}
    rows = [
        [name, g["task"], label_group(g, reports), str(g["trials"]), format_score(g)]
        + [str(g[key]) for key in counts.values()]
        for name, g in groups
    ]
    print_table([["Directory", "Task", "Source", "Trials", "Success", *counts], *rows])
    for difference in differences:
        print(f"\n{describe_difference(difference, names)}")
    for name, group in groups:
        for gap in group["gaps"]:
            print(f"\nGap to simulation of {name}, {group['source']}, policy {gap['policy']}")
            lines = [describe_finding(f) for f in gap["findings"] if f["differs"]]
            lines = lines or ["No alarm."] * bool(gap["findings"])
            for line in filter(None, [*lines, *gap.get("retrain", []), gap["note"]]):
                print(f"  {line}")
