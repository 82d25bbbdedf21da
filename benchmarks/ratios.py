"""Print every speed goal with its baseline, as the table in docs/measurements.md.

Run `python benchmarks/ratios.py [PART ...]` on an idle machine, after `separation grasps` has
filled the grasp cache. It takes about four minutes. soak.py has the long-running checks.
"""

from importlib import import_module
from typing import Literal, get_args

import tyro

Part = Literal["tick", "graph", "camera", "sizes"]


def main(parts: tyro.conf.Positional[tuple[Part, ...]] = ()) -> None:
    """Print a Markdown table.

    Args:
        parts: The benchmarks to run; by default all.
    """
    print("| What | Measured | Against | Ratio | Goal |\n|---|---|---|---|---|")
    for part in parts or get_args(Part):
        for row in import_module(part).measure_rows():
            print(row, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
