"""`World`: the interface through which the simulation node and the emulators access a plant."""

import math
from collections.abc import Callable
from typing import Any, Protocol

from separation.hardware.devices import Reading
from separation.hardware.signals import TICK_S, Array, Signals

LOCKSTEP_TICK_S = math.ceil(TICK_S * 2**30) / 2**30
"""One tick on a lock-step device clock: TICK_S, rounded up by under 1 ns to a binary fraction.

Differences of its multiples are exact, so the speed limit does not depend on the absolute time.
"""


class World(Protocol):
    """A single simulated robot and scene. Built from a robot config; at rest until it is reset.

    `device` is a section of the robot file, such as "hand" or "gel".
    """

    @property
    def diverged(self) -> bool:
        """Whether the simulation has diverged since the last reset."""

    def prepare_reset(self, seed: int, index: int) -> None:
        """Precompute the slow part of `reset(seed, index)`. Thread-safe; changes no state."""

    def reset(self, seed: int, index: int) -> None:
        """Load episode `index` of the evaluation split for `seed`, which training never uses.

        Only the scene changes. The actuators keep their setpoints.
        """

    def advance(self, dt_s: float) -> None:
        """Advance by a multiple of 10 ms."""

    def read_sensors(self, device: str) -> Signals:
        """Return the current readings of `device`, including noise."""

    def target(self, device: str) -> Array:
        """Return the setpoint from which the actuator `device` resumes when it is re-armed."""

    def apply_target(self, device: str, target: Array) -> None: ...

    def enter_phase(self, phase: str) -> None:
        """Handle a controller phase change by simulating the operator's steps for that phase.

        From the first grasp on, readings must depend only on the episode and the commands.
        """

    def get_true_signals(self) -> Signals:
        """Return the ground-truth signals that only simulation-only policies may read."""

    def get_ground_truth(self) -> dict[str, Any]:
        """Return the true state as JSON-serialisable values."""

    def evaluate_outcome(self, target: int | None) -> dict[str, Any]:
        """Return `success` and the task's metrics. Called when the hold phase starts."""


class SimulatedDevice:
    """Adapter that exposes one device of a World through the driver interface."""

    def __init__(self, world: World, device: str, clock: Callable[[], float]) -> None:
        self._world, self._device, self._clock = world, device, clock
        self._reading: Reading | None = None

    def read(self) -> Reading:
        now_s = self._clock()
        if self._reading is None or self._reading.measured_s != now_s:
            self._reading = Reading(now_s, self._world.read_sensors(self._device))
        return self._reading

    def target(self) -> Array:
        return self._world.target(self._device)

    def send(self, target: Array) -> None:
        self._world.apply_target(self._device, target)

    def stop(self) -> None:
        self.send(self.target())

    def close(self) -> None:
        """Do nothing: there is no connection to close."""
