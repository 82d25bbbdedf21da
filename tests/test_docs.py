"""Check the tables, commands and links of the documentation against the code."""

import re
from contextlib import redirect_stdout
from dataclasses import fields
from functools import cache
from io import StringIO
from pathlib import Path

import pytest

from separation.cli.main import COMMANDS, main
from separation.registry import TaskSpec
from separation.ros.node_table import NODES
from separation.trials.options import RealOptions, SimOptions
from separation.trials.record import Trial
from separation.trials.topics import TOPICS
from tests.graph import SERVICES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTION_PATTERN = r"--[a-z][\w.-]*\w"


@cache
def get_help(*words):
    with redirect_stdout(StringIO()) as output:
        assert main([*words, "--help"]) == 0
    return output.getvalue()


def read_table(page, heading):
    """Return the cells of the table whose first column has this heading."""
    text = (ROOT / "docs" / page).read_text()
    table = text.partition(f"\n| {heading} |")[2].partition("\n\n")[0]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def test_docs_topic_table_matches_code():
    documented = {name: (type_, qos) for name, type_, qos, _ in read_table("topics.md", "Topic")}
    assert documented == {
        n: (t.type.replace("/msg", ""), t.qos_preset.value) for n, t in TOPICS.items()
    }
    assert {row[0] for row in read_table("topics.md", "Service")} == set(SERVICES)


def test_docs_option_table_matches_code():
    for name, type_ in (("sim", SimOptions), ("real", RealOptions)):
        documented = {
            row[0] for row in read_table("running.md", "Option") if row[1] in (name, "both")
        }
        assert documented == {f"--{field.name.replace('_', '-')}" for field in fields(type_)}


def test_docs_node_and_trial_tables_match_code():
    assert {row[0] for row in read_table("architecture.md", "Node")} == {*NODES, "viewer"}
    keys = {
        key
        for row in read_table("formats.md", "Key of `trial.json`")
        for key in row[0].split("`, `")
    }
    assert keys | {"version"} == {field.alias or name for name, field in Trial.model_fields.items()}


def test_docs_task_spec_table_matches_code():
    documented = {row[0] for row in read_table("task-plugins.md", "Field")}
    assert documented == {field.name for field in fields(TaskSpec)}


@pytest.mark.parametrize("command", COMMANDS)
def test_docs_every_command_has_help_and_is_documented(command):
    assert f"separation {command}" in get_help(command)
    assert any(f"separation {command}" in page.read_text() for page in PAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_command_lines_use_existing_options(page):
    text = page.read_text().replace("\\\n", " ")
    for command, arguments in re.findall(rf"\bseparation ({'|'.join(COMMANDS)}) ([^`#\n]*)", text):
        recipe = arguments.split()[:1] if command == "train" else []
        for option in re.findall(OPTION_PATTERN, arguments):
            assert option in re.findall(OPTION_PATTERN, get_help(command, *recipe)), (
                command,
                arguments,
            )


def test_docs_api_example_runs():
    *_, example = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.S
    )
    names = {}
    exec(example, names)
    assert names["step"].action.shape == (6,)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
