"""Pause a controller while the operator or a carrier arm performs an external step."""

from collections.abc import Iterable, Mapping

from separation.hardware.signals import Array
from separation.policies.runtime.controller import Controller, Tick


class PausableController:
    """Wraps a controller with pauses. The policy node and offline replay both use it."""

    def __init__(self, controller: Controller, steps: Iterable[tuple[str, str]] = ()) -> None:
        """`steps` has pairs of a phase and the instruction to complete when that phase starts."""
        self.inputs = controller.inputs
        self.waiting_for: str | None = None
        """The instruction of the pending external step."""
        self._controller, self._steps = controller, dict(steps)
        self._requested_step_count = 0
        self._last_tick = Tick("", {})
        self._last_time_s = self._paused_s = 0.0

    def step(
        self, readings: Mapping[str, Array], time_s: float, release: bool, steps_done: int = 0
    ) -> Tick:
        """Step the controller, or repeat its last tick while an external step is unconfirmed.

        `steps_done` counts the confirmed steps. The controller's time excludes the pauses.
        """
        elapsed_s, self._last_time_s = time_s - self._last_time_s, time_s
        if steps_done < self._requested_step_count:
            self._paused_s += elapsed_s
            return self._last_tick
        tick = self._controller.step(readings, time_s - self._paused_s, release)
        self.waiting_for = (
            self._steps.get(tick.phase) if tick.phase != self._last_tick.phase else None
        )
        self._requested_step_count += self.waiting_for is not None
        self._last_tick = tick
        return tick
