"""`separation real`: trials on hardware, or on emulated hardware."""

from separation.cli.parsing import parse_and_call
from separation.trials.options import RealOptions


def run_hardware_trials(arguments: list[str]) -> int:
    options = parse_and_call(RealOptions, "real", arguments)
    from separation.cli.runs import run_trials  # Imported late, so that --help stays fast.

    return run_trials(options)
