"""The `separation` command. Only the requested subcommand's module is imported."""

import os
import sys
from importlib import import_module
from typing import NamedTuple

from separation.core.errors import ConfigError, SeparationError


class Command(NamedTuple):
    function_name: str
    """The function in `separation.cli.commands.COMMAND`. Its parameters are the options."""
    summary: str
    parses_arguments: bool = False
    """Whether the function takes the unparsed argument list, and not one parameter per option."""


COMMANDS = {
    "sim": Command(
        "run_simulated_trials", "Run trials in simulation, over ROS 2", parses_arguments=True
    ),
    "real": Command(
        "run_hardware_trials", "Run trials on real or emulated hardware", parses_arguments=True
    ),
    "dispense": Command(
        "dispense_parts", "Dispense a given number of parts", parses_arguments=True
    ),
    "operate": Command("open_console", "Open the operator's console for a running cell"),
    "view": Command("play_trial", "Play a recorded trial in the browser, or save it as a video"),
    "label": Command("label_trials", "Enter the outcomes of recorded trials"),
    "recover": Command("recover_bags", "Recover the truncated bags of a killed run"),
    "report": Command("write_report", "Write an HTML report of recorded trials, without ROS"),
    "replay": Command("replay_bags", "Replay a bag's inputs through a policy, without ROS"),
    "doctor": Command("check_cell", "Check devices, calibration and policy, without motion"),
    "pinch": Command("configure_grasp", "Compute a hand's grasp poses from its model file"),
    "calibrate": Command("calibrate_component", "Calibrate the skin, the gel or the cell"),
    "activate": Command("run_activation", "Activate the gripper, which moves its fingers"),
    "track": Command("track_markers", "Track gel markers in a video or image"),
    "skin": Command("summarise_export", "Summarise a Tekscan export"),
    "train": Command("train_policy", "Train and export a policy", parses_arguments=True),
    "evaluate": Command("evaluate_policies", "Evaluate or compare policy files, without ROS"),
    "policies": Command("list_policies", "List the bundled policies"),
    "grasps": Command("generate_grasps", "Generate and cache the initial pellet grasps"),
    "study": Command("run_study", "Reproduce a paper's tables and figures"),
}
EXIT_ERROR, EXIT_INTERRUPTED = 1, 130


def main(arguments: list[str] | None = None) -> int:
    name, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print("usage: separation COMMAND [OPTIONS]\n")
        print("\n".join(f"  {key:<10} {command.summary}" for key, command in COMMANDS.items()))
        print("\n`separation COMMAND --help` gives a command's options.")
        return 0
    if name == "--version":
        print(import_module("importlib.metadata").version("separation"))
        return 0
    # Imported late, so that --help stays fast.
    from separation.core.files import OUT_OF_SPACE_ERRNOS
    from separation.policies.progress import enable_progress_bars

    try:
        with enable_progress_bars():
            status = _run_command(name, options)
        # Flush now, because a failed flush at exit would give a traceback and status 120.
        sys.stdout.flush()
        return status
    except SeparationError as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_ERROR
    except OSError as error:
        if error.errno not in OUT_OF_SPACE_ERRNOS:
            raise
        _discard_unwritable_output()
        path = error.filename or "the output"
        print(f"error: Cannot write {path}: {error.strerror}. Free some space.", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except ImportError as error:
        # An extension module wraps a KeyboardInterrupt during its import in an ImportError.
        if isinstance(error.__cause__, KeyboardInterrupt):
            return EXIT_INTERRUPTED
        raise


def _discard_unwritable_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run_command(name: str, arguments: list[str]) -> int:
    if name not in COMMANDS:
        raise ConfigError(f"There is no command {name!r}. Choose one of: {', '.join(COMMANDS)}.")
    from separation.cli.parsing import parse_and_call

    command = COMMANDS[name]
    function = getattr(import_module(f"separation.cli.commands.{name}"), command.function_name)
    try:
        if command.parses_arguments:
            return function(arguments) or 0
        return parse_and_call(function, name, arguments) or 0
    except SystemExit as exit_request:  # tyro has printed its help or its error message.
        return EXIT_ERROR if exit_request.code else 0
