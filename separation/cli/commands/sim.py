"""`separation sim`: trials in simulation."""

from separation.cli.parsing import parse_and_call
from separation.trials.options import SimOptions


def run_simulated_trials(arguments: list[str]) -> int:
    options = parse_and_call(SimOptions, "sim", arguments)
    from separation.cli.runs import run_trials  # Imported late, so that --help stays fast.

    return run_trials(options)
