"""`separation dispense`: dispense a given number of parts."""

from separation.cli.parsing import parse_and_call
from separation.dispense.options import DispenseOptions


def dispense_parts(arguments: list[str]) -> int:
    options = parse_and_call(DispenseOptions, "dispense", arguments)
    options.validate_options()
    from separation.cli.orders import run_order  # Imported late, so that --help stays fast.

    return run_order(options)
