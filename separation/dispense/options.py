"""The options of `separation dispense`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from pydantic import Field

from separation.core.config import validate_option_ranges
from separation.core.errors import ConfigError
from separation.trials.options import RealOptions, RunOptions, SimOptions

MAX_ORDER = 500
MAX_SCORED_PARTS = 100_000


@dataclass(frozen=True, kw_only=True)
class DispenseOptions:
    """Dispense N parts from the box into the tray. Runs in simulation unless --robot is given."""

    count: Annotated[
        tyro.conf.Positional[int], tyro.conf.arg(metavar="N"), Field(ge=1, le=MAX_ORDER, title="N")
    ]
    """Number of parts, from 1 to 500."""
    robot: Path | None = None
    """Robot file for real hardware. Nothing moves until `separation operate` arms the robot."""
    emulate: bool = False
    """Connect the real drivers to device emulators. Needs no robot file and no operator."""
    orders: int | None = None
    """Evaluate this many orders in the vectorised simulator, without ROS or bags."""
    policy: str | None = None
    """Name of a bundled policy, or path of an .onnx file."""
    exact: Annotated[float, Field(ge=0, le=1)] = 0.98
    """Required probability of an exact order. The fastest batch sizes that reach it are used."""
    no_verify: bool = False
    """Deliver every grasp whatever the policy's verdict, for comparison."""
    resume: Path | None = None
    """Directory of an order to resume. Repeat the other options of its first run."""
    in_tray: int | None = None
    """With --resume: the number of parts that you counted in the tray."""
    after_grasps: int | None = None
    """With --in-tray: the order's grasp count, to confirm a count that equals an earlier one."""
    seed: Annotated[int, Field(ge=0)] = 0
    """Seed of the simulated grasps, which are disjoint from the training grasps."""
    out: Path = Path("trials")
    """Output directory. Each run creates a subdirectory in it."""
    namespace: str | None = None
    """ROS namespace. Default: /cell on hardware, otherwise the first unused of /, /sim2, ..."""
    view: bool = False
    """Show the run live in a browser. A simulation then runs in real time."""
    json: bool = False
    """Print the result as one JSON object."""

    def validate_options(self) -> None:
        """Raise `ConfigError` for a value out of range, or for options that conflict."""
        validate_option_ranges(self)
        if self.in_tray is not None and self.resume is None:
            raise ConfigError("--in-tray needs an earlier order. Give its directory as --resume.")
        if self.orders is None:
            return
        max_orders = MAX_SCORED_PARTS // self.count
        if not 1 <= self.orders <= max_orders:
            raise ConfigError(
                f"--orders is {self.orders} for N = {self.count}. Give --orders 1 to {max_orders}."
            )
        for name in ("robot", "emulate", "resume", "namespace", "view"):
            if getattr(self, name):
                raise ConfigError(f"--orders only simulates, without ROS. Leave out --{name}.")

    def run_options(self) -> RunOptions:
        names = ("robot", "policy", "seed", "out", "namespace", "view")
        shared = {name: getattr(self, name) for name in names}
        if self.robot or self.emulate:
            return RealOptions(trials=0, emulate=self.emulate, **shared)
        return SimOptions(trials=0, lockstep=not self.view, **shared)
