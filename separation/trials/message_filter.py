"""Reject messages that were not produced live by this run, such as those of `ros2 bag play`."""

import struct
import time
from typing import Any

import orjson

from separation.trials.decoding import get_stamp_ns
from separation.trials.record import NodeStatus
from separation.trials.topics import CLOCK, JSON, POLICY_TICK, STATUS_TOPICS, TOPICS, TRIAL_STATUS

MAX_STAMP_AGE_NS = 5 * 10**9
"""Largest age of a live message's wall-clock stamp; an older stamp marks a replay.

The limit exceeds every timeout that a robot file can set, so a late live message still reaches the
timeout check.
"""
MIN_WALL_CLOCK_NS = 10**18
"""Smallest wall-clock stamp (September 2001). Simulated time starts at 1 s and stays below it."""
MIN_QUEUE_DEPTH = 4
"""Smallest subscription depth. At 1, a replayed message would evict a live one before filtering."""
_ORDERED_TOPICS = {TRIAL_STATUS, POLICY_TICK, *STATUS_TOPICS.values()}


class MessageFilter:
    """Accepts records by run id and order, and all other messages by their stamp.

    The order check rejects this run's own earlier trials, which carry the same run id.
    """

    def __init__(self, run_id: str, lockstep: bool = False) -> None:
        self._run_id, self._lockstep = run_id, lockstep
        self._latest_keys: dict[str, tuple[int, ...]] = {}

    def accept_message(self, topic: str, message: Any, received_ns: int | None = None) -> bool:
        """Return whether `message`, a ROS message or its CDR bytes, belongs to the live run.

        `received_ns` is the wall-clock time of receipt; the default is now.
        """
        if topic not in TOPICS:
            return True
        serialised = isinstance(message, bytes)
        if TOPICS[topic].type == JSON:
            text = message[8:].partition(b"\0")[0] if serialised else message.data
            return self._accept_json(topic, text, received_ns)
        if serialised:
            # Every other type starts with its stamp, after the 4-byte encapsulation header.
            seconds, nanoseconds = struct.unpack_from("<iI" if message[1] else ">iI", message, 4)
            return self._accept_stamp(seconds * 10**9 + nanoseconds, received_ns)
        return topic == CLOCK or self._accept_stamp(get_stamp_ns(message), received_ns)

    def _accept_stamp(self, message_ns: int, received_ns: int | None) -> bool:
        if self._lockstep:
            return message_ns < MIN_WALL_CLOCK_NS
        # Accept an unset stamp: it is a live publisher's error, which the consumer reports.
        return not 0 < message_ns < (received_ns or time.time_ns()) - MAX_STAMP_AGE_NS

    def _accept_json(self, topic: str, text: str | bytes, received_ns: int | None) -> bool:
        try:
            record = orjson.loads(text)
            if topic not in _ORDERED_TOPICS:
                return self._accept_stamp(record.get("stamp_ns", 0), received_ns)
            run_id, key = _get_run_and_order(topic, record)
            if run_id != self._run_id or key < self._latest_keys.get(topic, key):
                return False
        except (ValueError, KeyError, TypeError, AttributeError):
            # Accept a malformed record, so that the consumer reports it, unless it is a node
            # status.
            return topic not in STATUS_TOPICS.values()
        self._latest_keys[topic] = key
        return True


def find_live_run_id(status: NodeStatus, source_timestamp_ns: int) -> str | None:
    """Return the run id of a status that its node sent, or None for a replayed one.

    `source_timestamp_ns` is the middleware's time of publication, which a player overwrites.
    """
    is_live = source_timestamp_ns - status.published_ns < MAX_STAMP_AGE_NS
    return status.run_id if is_live else None


def _get_run_and_order(topic: str, record: dict[str, Any]) -> tuple[str, tuple[int, ...]]:
    """Return the record's run id, and a key that never decreases on a live `topic`."""
    if topic in STATUS_TOPICS.values():
        return record["run_id"], (record["sequence_number"],)
    is_tick = topic == POLICY_TICK
    run_id, _, trial_name = record["trial" if is_tick else "id"].rpartition("/")
    trial_number = int(trial_name.rpartition("-")[2])
    # Sort "ended" last. No bag holds that state, because a bag is closed before its trial ends.
    return run_id, (trial_number, record["index"] if is_tick else record["state"] == "ended")
