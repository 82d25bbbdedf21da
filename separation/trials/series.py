"""A trial's ticks as arrays, with time along the first axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson

from separation.core.errors import ConfigError
from separation.hardware.signals import ARM_POSE, ARM_TARGET, Array, Signals
from separation.trials.decoding import get_stamp_ns
from separation.trials.reading import Recording, decode_string, deserialize_message
from separation.trials.topics import POLICY_TICK, POSE, TRUTH


@dataclass(frozen=True, kw_only=True)
class Series:
    """The controller's inputs, commands and estimates on each tick."""

    index: Array
    """Tick index, from 0. A gap means that the recording lost a tick."""
    time_s: Array
    """Time since the first tick, as passed to the controller."""
    phase: Array
    waiting: Array
    """Whether the controller was paused until the operator confirmed a step."""
    release: Array
    steps_done: Array
    latency_ms: Array
    stamps_ns: Signals
    """Measurement time of each reading, by topic."""
    readings: Signals
    """Inputs by topic, such as "skin/taxels", plus the arm's applied setpoint."""
    commands: Signals
    estimates: Signals
    """The policy's numeric estimates by name; NaN on ticks without one."""
    truth: Signals
    """The simulator's scalar ground truth, such as "count". Empty on hardware."""

    def __len__(self) -> int:
        return len(self.index)

    def find_phase_starts(self) -> Array:
        """Return the index of the first tick of each phase."""
        return np.flatnonzero(np.r_[True, self.phase[1:] != self.phase[:-1]])

    @classmethod
    def from_ticks(cls, ticks: Sequence[Mapping[str, Any]]) -> Self:
        """Build a series from dicts that have the fields of `TickRecord`."""

        def stack_field(key: str, dtype: type) -> Array:
            return np.array([tick[key] for tick in ticks], dtype)

        def stack_signals(key: str, dtype: type = float) -> Signals:
            names = ticks[0][key] if ticks else ()
            return {name: np.array([tick[key][name] for tick in ticks], dtype) for name in names}

        return cls(
            index=stack_field("index", int),
            time_s=stack_field("time_s", float),
            phase=stack_field("phase", str),
            waiting=np.array([tick["waiting_for"] is not None for tick in ticks], bool),
            release=stack_field("release", bool),
            steps_done=stack_field("steps_done", int),
            latency_ms=stack_field("latency_ms", float),
            stamps_ns=stack_signals("stamps_ns", np.int64),
            readings=stack_signals("inputs"),
            commands=stack_signals("commands"),
            estimates=_stack_estimates([tick["estimates"] for tick in ticks]),
            truth={},
        )


def read_series(recording: Recording) -> Series:
    messages: dict[str, list[bytes]] = {POLICY_TICK: [], TRUTH: [], ARM_TARGET: []}
    for topic, _, data in recording.iter_raw_messages(messages):
        messages[topic].append(data)
    try:
        ticks = (orjson.loads(decode_string(data)) for data in messages[POLICY_TICK])
        ticks_by_index = {
            tick["index"]: tick for tick in ticks if tick["trial"] == recording.trial.id
        }
        series = Series.from_ticks([ticks_by_index[index] for index in sorted(ticks_by_index)])
        if len(series):
            _add_truth(series, messages[TRUTH])
            _add_arm_target(series, messages[ARM_TARGET])
    except (ValueError, KeyError, TypeError, IndexError, OverflowError):
        raise ConfigError(
            f"The ticks in {recording.path} are damaged, or from a later release. "
            "Upgrade separation, or copy the bag again."
        ) from None
    return series


def _stack_estimates(rows: Sequence[Mapping[str, Any]]) -> Signals:
    """Stack the numeric estimates over time, padded with NaN. String estimates are omitted."""
    stacked = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        present = [index for index, row in enumerate(rows) if name in row]
        if np.asarray(rows[present[0]][name]).dtype.kind != "U":
            values = np.array([rows[index][name] for index in present], float)
            stacked[name] = np.full((len(rows), *values.shape[1:]), np.nan)
            stacked[name][present] = values
    return stacked


def _add_truth(series: Series, messages: list[bytes]) -> None:
    # Replace NaN, which a diverged simulation writes and which is not valid JSON.
    rows = [orjson.loads(decode_string(data).replace("NaN", "null")) for data in messages]
    if rows:
        stamps_ns = np.array([row["stamp_ns"] for row in rows])
        latest_indices = _find_latest_indices(
            stamps_ns, np.max(list(series.stamps_ns.values()), axis=0)
        )
        for name, value in rows[0].items():
            if isinstance(value, int | float) and name not in ("stamp_ns", "time_s"):
                series.truth[name] = np.array([row[name] for row in rows], float)[latest_indices]


def _add_arm_target(series: Series, messages: list[bytes]) -> None:
    """Add the arm's setpoint from its topic. Tick records hold only the controller's inputs."""
    if messages and ARM_POSE in series.stamps_ns and ARM_TARGET not in series.readings:
        poses = [deserialize_message(data, POSE) for data in messages]
        stamps_ns = np.array(list(map(get_stamp_ns, poses)))
        points = [message.pose.position for message in poses]
        latest_indices = _find_latest_indices(
            stamps_ns, np.max(list(series.stamps_ns.values()), axis=0)
        )
        series.readings[ARM_TARGET] = np.array([(p.x, p.y, p.z) for p in points])[latest_indices]


def _find_latest_indices(stamps_ns: Array, query_times_ns: Array) -> Array:
    """Return the index of the latest stamp at or before each query time (the first if tied)."""
    distinct_ns, indices = np.unique(stamps_ns, return_index=True)
    return indices[np.maximum(np.searchsorted(distinct_ns, query_times_ns, "right") - 1, 0)]
