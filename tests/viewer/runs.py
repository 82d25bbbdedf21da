"""Helpers shared by the viewer tests."""

import re
import sys

import psutil

from separation.core.config import dump_yaml

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)> =1+1 **b**"


def write_protocol_file(directory):
    path = directory / "protocol.yaml"
    condition = {"name": MARKUP, "target": 2, "repeats": 1}
    path.write_text(dump_yaml({"version": 1, "conditions": [condition]}))
    return path


def build_command_without(*modules):
    """Return a command that runs the CLI with `modules` made unimportable."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    return [sys.executable, "-c", code + "from separation.cli.main import main; sys.exit(main())"]


def parse_viewer_url(text):
    return re.search(r"Watch at (\S+)", text)[1]


def find_viewer_process(run):
    """Return the process that serves the page: the child of the viewer node's process."""
    children = psutil.Process(run.process.pid).children()
    (parent,) = (child for child in children if "separation.ros.nodes.viewer" in child.cmdline())
    return parent.children()[0]


def list_listening_addresses(process):
    return [c.laddr for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN]


def read_table(page, name):
    """Return the cell texts of the HTML table with id `name`, keyed by each row's first cell."""
    rows = page.evaluate(
        "id => [...document.querySelectorAll(`#${id} tr`)]"
        ".map(row => [...row.cells].map(cell => cell.textContent))",
        name,
    )
    return {label: cells for label, *cells in rows}
