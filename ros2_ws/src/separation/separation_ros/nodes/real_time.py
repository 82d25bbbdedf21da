"""Paces a simulated world to the steady clock."""

import time

from separation.hardware.signals import TICK_S

MAX_CATCH_UP_S = 0.1


class RealTimePacer:
    def __init__(self, step_s: float) -> None:
        self._step_s = step_s
        self._world_time_s = self._last_tick_s = time.monotonic()

    def consume_elapsed_s(self) -> float:
        """Return how far to advance the world now: a multiple of `step_s`, possibly 0.

        After a stall, the time beyond MAX_CATCH_UP_S is skipped.
        """
        now_s = time.monotonic()
        self._world_time_s = max(self._world_time_s, now_s - MAX_CATCH_UP_S)
        due_s = round((now_s - self._world_time_s) / self._step_s) * self._step_s
        self._world_time_s += due_s
        return due_s

    def consume_tick(self) -> bool:
        """Return True once per TICK_S of world time."""
        is_due = self._world_time_s - self._last_tick_s > TICK_S - self._step_s / 2
        if is_due:
            self._last_tick_s = self._world_time_s
        return is_due
