"""Schedule one control step per 50 ms period, triggered by the arrival of readings."""

from collections.abc import Mapping, Sequence

from separation.core.errors import DeviceError
from separation.hardware.signals import RATE_HZ

TICK_NS = 10**9 // RATE_HZ
EARLY_NS = 5_000_000
"""A reading up to this long before the start of a period triggers that period's tick. The value is
half the period of a 100 Hz sensor, so that the reading nearest to the start is used."""


class ControlStepScheduler:
    """Counts control periods from the first complete set of readings at or after `start_ns`."""

    def __init__(
        self, inputs: Sequence[str], start_ns: int, timeout_s: float, lockstep: bool
    ) -> None:
        self.period_index = -1
        self.missed_tick_count = 0
        """Number of control periods that have passed without a tick."""
        self._inputs, self._start_ns, self._lockstep = inputs, start_ns, lockstep
        self._timeout_ns = round(timeout_s * 1e9)

    def is_due(self, stamps_ns: Mapping[str, int], now_ns: int) -> bool:
        """Return whether a tick is due. Raises `DeviceError` if a reading exceeds the timeout."""
        stamps = [stamps_ns.get(name, -1) for name in self._inputs]
        if self._lockstep and min(stamps) != max(stamps):
            return False
        if self.period_index < 0:
            if stamps[0] < self._start_ns or min(stamps) < 0:
                return False
            self._start_ns = stamps[0]
        period_index = (stamps[0] - self._start_ns + EARLY_NS) // TICK_NS
        if period_index <= self.period_index:
            return False
        skipped, self.period_index = period_index - self.period_index - 1, period_index
        self.missed_tick_count += skipped
        self._check_ages(
            {name: now_ns - stamp for name, stamp in zip(self._inputs, stamps, strict=True)}
        )
        if skipped * TICK_NS > self._timeout_ns:
            raise DeviceError(
                f"The policy missed {skipped} consecutive ticks, which exceeds the timeout of "
                f"{self._timeout_ns / 1e9:g} s. Reduce the CPU load."
            )
        return True

    def _check_ages(self, ages_ns: Mapping[str, int]) -> None:
        if not (late := [name for name, age_ns in ages_ns.items() if age_ns > self._timeout_ns]):
            return
        stale, devices = ({name.partition("/")[0] for name in names} for names in (late, ages_ns))
        # If only one device is stale, name it: this check can precede the safety supervisor's.
        if len(stale) == 1 and stale != devices:
            raise DeviceError(
                f"The {stale.pop()} is silent: the policy received no {late[0]} within the timeout "
                f"of {self._timeout_ns / 1e9:g} s. Check its power and cable."
            )
        raise DeviceError(
            f"{late[0]} reached the policy {ages_ns[late[0]] // 10**6} ms late (timeout "
            f"{self._timeout_ns / 1e9:g} s). Check the CPU load and the network."
        )
