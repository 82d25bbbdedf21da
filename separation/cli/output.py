"""Terminal output: tables on stdout, and messages on stderr."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_message(message: object) -> None:
    """Print to stderr, which keeps stdout free for the result."""
    print(message, file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows`, of which the first is the header. Cells are not parsed as rich markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in rows[0]:
        table.add_column(Text(heading), overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    console = Console()
    # Do not wrap lines when stdout is a pipe or a file.
    (console if console.is_terminal else Console(width=1000)).print(table)
