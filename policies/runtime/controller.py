"""The controller protocol, which the policy node, replay and tests use for every task."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from separation.core.errors import ConfigError
from separation.hardware.signals import Array, Signals

HOLD = "hold"
"""The phase in which the controller has finished and keeps its grip until the outcome is set."""
RELEASE = "release"
DONE = "done"
VERDICT = "verdict"
"""Name of an optional string estimate: the controller's own assessment of the trial."""


def check_target(policy: str, targets: tuple[int, ...], target: object) -> None:
    """Raise `ConfigError` unless `target` is an int in `targets`, or None if `targets` is empty."""
    if (target in targets and not isinstance(target, bool | float)) or (
        target is None and not targets
    ):
        return
    remedy = f"Choose one of {', '.join(map(str, targets))}" if targets else "Omit the target"
    raise ConfigError(f"The policy {policy} does not support the target {target!r}. {remedy}.")


@dataclass(frozen=True)
class Tick:
    """The output of one control step."""

    phase: str
    commands: Signals
    """Commands by signal name. Every actuator needs one on each tick, or its watchdog trips."""
    estimates: Signals = field(default_factory=dict)
    """The policy's estimates. They are recorded, but never used as the trial's outcome."""


class Controller(Protocol):
    """A state machine for one trial, built as `Controller(policy, robot, target)`.

    The constructor raises `PolicyError` or `ConfigError` if the policy is incompatible with the
    robot. A controller is deterministic and reads no clock.
    """

    inputs: tuple[str, ...]
    """Names of the input signals. The first has the highest rate and triggers the ticks."""

    def step(self, readings: Mapping[str, Array], time_s: float, release: bool) -> Tick:
        """Return the commands at `time_s` after the first tick. HOLD lasts until `release`."""
