"""Options of `sim` and `real`. `--target 2` on the command line is `target:=2` in ROS launch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from separation.core.config import describe_validation_error, validate_option_ranges
from separation.core.errors import ConfigError

DEFAULT_TRIALS, MAX_TRIALS = 3, 100_000


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    task: str | None = None
    """Name of an installed task. Default: that of --robot or --policy, otherwise pellets."""
    target: int | None = None
    """Number of pellets to keep. Default: the trials cycle through the policy's targets."""
    trials: Annotated[int | None, Field(ge=0, le=MAX_TRIALS)] = None
    """Number of trials. Default: 3, or no limit on hardware. With 0, each waits for trial/start."""
    seed: Annotated[int, Field(ge=0)] = 0
    """Seed of the simulated scenes, which are disjoint from the training scenes."""
    policy: str | None = None
    """Name of a bundled policy, or path of an .onnx file."""
    robot: Path | None = None
    """Path of the robot file."""
    protocol: Path | None = None
    """YAML file of conditions and repeats. Trials already recorded under --out are skipped."""
    profile: str | None = None
    """Simulator profile: nominal (the default), perturbed, or the path of a YAML file."""
    out: Path = Path("trials")
    """Output directory. Each run creates a subdirectory in it."""
    namespace: str | None = None
    """ROS namespace. Default: /cell on hardware, otherwise the first unused of /, /sim2, ..."""
    view: bool = False
    """Show the run live in a browser, served on loopback only."""
    json: bool = False
    """Print the result as one JSON object."""

    def __post_init__(self) -> None:
        validate_option_ranges(self)


@dataclass(frozen=True, kw_only=True)
class SimOptions(RunOptions):
    """Run trials in simulation, over ROS 2."""

    lockstep: bool = False
    """Run on simulated time, as fast as the nodes respond. Sets use_sim_time for every node."""


@dataclass(frozen=True, kw_only=True)
class RealOptions(RunOptions):
    """Run trials on hardware. Nothing moves until `separation operate` arms the robot."""

    emulate: bool = False
    """Connect the real drivers to device emulators. Needs no robot file and no operator."""
    dry_run: bool = False
    """Compute and record the policy's commands without sending them to the devices."""
    plant: str | None = None
    """Inject a fault in emulation: skin-gain, dead-taxel, delay, soft-hand or marker-scale."""


def get_option_help(options_type: type[RunOptions]) -> dict[str, str]:
    """Return each option's docstring by field name."""
    help_texts: dict[str, str] = {}
    for base in (RunOptions, options_type):
        described = with_config(ConfigDict(use_attribute_docstrings=True))(base)
        for name, schema in TypeAdapter(described).json_schema()["properties"].items():
            help_texts.setdefault(name, schema.get("description", ""))
    return help_texts


def from_launch_arguments(
    options_type: type[RunOptions], arguments: Mapping[str, str]
) -> RunOptions:
    """Parse ROS launch arguments, which are strings. An empty string selects the default."""
    # Reject likely misspellings: ROS launch ignores unknown arguments, so a misspelt dry_run would
    # move the robot.
    names = [field.name for field in fields(options_type)]
    for name in arguments.keys() - names:
        if matches := get_close_matches(name.lower(), names, 1, 0.82):
            raise ConfigError(f"There is no launch argument {name}. Write {matches[0]}:= instead.")
    values = {name: arguments[name] for name in names if arguments.get(name)}
    try:
        if TypeAdapter(bool).validate_python(arguments.get("use_sim_time") or False):
            if options_type is not SimOptions:
                raise ConfigError("Hardware runs on the real clock. Leave out use_sim_time.")
            values["lockstep"] = "true"
        return TypeAdapter(options_type).validate_python(values)
    except ValidationError as error:
        raise ConfigError(
            f"A launch argument is wrong: {describe_validation_error(error)}. Correct it."
        ) from None
