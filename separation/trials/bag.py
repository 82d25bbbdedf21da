"""Writing and recovering rosbag2 bags in MCAP. A killed process loses at most `SYNC_S` of data."""

import fcntl
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mcap import records
from mcap.stream_reader import StreamReader
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

from separation.core.config import dump_yaml, parse_yaml
from separation.core.errors import ConfigError
from separation.core.files import create_atomically, write_atomically
from separation.trials.topics import QosPreset, Topic

DATA_FILE, METADATA_FILE, RECOVERED = "trial_0.mcap", "metadata.yaml", "recovered"
SYNC_S = 0.5
_INFINITE_DURATION = {"sec": 9223372036, "nsec": 854775807}


@dataclass(frozen=True)
class Channel:
    type: str
    definition: bytes
    metadata: dict[str, str]
    """The keys `offered_qos_profiles` and `topic_type_hash`, in rosbag2's format."""


@cache
def create_channel(topic: Topic) -> Channel:
    store = load_typestore()
    durability = "transient_local" if topic.qos_preset is QosPreset.LATCHED else "volatile"
    qos_profile = {
        "history": "keep_last",
        "depth": topic.depth,
        "reliability": "reliable",
        "durability": durability,
        "deadline": dict(_INFINITE_DURATION),
        "lifespan": dict(_INFINITE_DURATION),
        "liveliness": "automatic",
        "liveliness_lease_duration": dict(_INFINITE_DURATION),
        "avoid_ros_namespace_conventions": False,
    }
    metadata = {
        "offered_qos_profiles": dump_yaml([qos_profile], inline_leaves=False),
        "topic_type_hash": store.hash_rihs01(topic.type),
    }
    return Channel(
        topic.type, store.generate_msgdef(topic.type, ros_version=2)[0].encode(), metadata
    )


@cache
def _parse_qos(text: str) -> Any:
    return parse_yaml(text.encode(), "offered_qos_profiles", "channel metadata")


class BagWriter:
    """Writer of one bag. metadata.yaml is written last, so its presence marks a finalised bag."""

    def __init__(self, directory: Path, channels: Mapping[str, Channel]) -> None:
        self._directory, self._channels = directory, channels
        self._file = (directory / DATA_FILE).open("xb")
        # Lock the data file, so that `is_being_recorded` can detect this writer.
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._writer = Writer(self._file)
        self._writer.start(profile="ros2")
        schemas = {c.type: c.definition for c in channels.values()}
        ids = {t: self._writer.register_schema(t, "ros2msg", text) for t, text in schemas.items()}
        self._ids = {
            name: self._writer.register_channel(name, "cdr", ids[channel.type], channel.metadata)
            for name, channel in channels.items()
        }
        self._counts: Counter[str] = Counter()
        self._span_ns: tuple[int, int] | None = None

    def add_attachment(self, name: str, content: bytes, time_ns: int) -> None:
        self._writer.add_attachment(time_ns, time_ns, name, "application/octet-stream", content)

    def write(self, topic: str, data: bytes, received_ns: int, sent_ns: int) -> None:
        self._writer.add_message(self._ids[topic], received_ns, data, sent_ns)
        self._counts[topic] += 1
        first_ns, last_ns = self._span_ns or (received_ns, received_ns)
        self._span_ns = min(first_ns, received_ns), max(last_ns, received_ns)

    def flush(self) -> None:
        self._writer.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._file:
            self._writer.finish()
            self._file.flush()
            os.fsync(self._file.fileno())
            information = {"rosbag2_bagfile_information": self._build_metadata()}
            text = dump_yaml(information, inline_leaves=False)
            write_atomically(self._directory / METADATA_FILE, text.encode())

    def _build_metadata(self) -> dict[str, Any]:
        first_ns, last_ns = self._span_ns or (0, 0)
        extent = {
            "starting_time": {"nanoseconds_since_epoch": first_ns},
            "duration": {"nanoseconds": last_ns - first_ns},
            "message_count": self._counts.total(),
        }

        topics = [
            {
                "topic_metadata": {
                    "name": name,
                    "type": channel.type,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": _parse_qos(channel.metadata["offered_qos_profiles"]),
                    "type_description_hash": channel.metadata["topic_type_hash"],
                },
                "message_count": self._counts[name],
            }
            for name, channel in self._channels.items()
        ]
        return {
            "version": 9,
            "storage_identifier": "mcap",
            **extent,
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [DATA_FILE],
            "files": [{"path": DATA_FILE, **extent}],
            "custom_data": None,
            "ros_distro": "jazzy",
        }


def is_finalised(bag: Path) -> bool:
    return (bag / METADATA_FILE).exists()


def is_being_recorded(bag: Path) -> bool:
    """Return whether a `BagWriter` holds the lock on the bag's data file."""
    with suppress(OSError), (bag / DATA_FILE).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def recover_bag(bag: Path) -> Path:
    """Return `bag` if it is finalised, otherwise a copy of its intact records in a subdirectory."""
    if is_finalised(bag):
        return bag
    if not is_finalised(bag / RECOVERED):
        with create_atomically(bag / RECOVERED) as temporary_path:
            temporary_path.mkdir()
            _copy_records(_read_intact_records(bag), temporary_path)
    return bag / RECOVERED


def _read_intact_records(bag: Path) -> list[records.McapRecord]:
    if is_being_recorded(bag):
        raise ConfigError(f"{bag} is still being recorded. Wait for its trial.")
    mcap_records: list[records.McapRecord] = []
    with (
        suppress(FileNotFoundError),
        (bag / DATA_FILE).open("rb") as file,
        suppress(Exception),  # Truncation raises various mcap and zstd errors.
    ):
        mcap_records.extend(StreamReader(file, validate_crcs=True).records)
    return mcap_records


def _copy_records(mcap_records: list[records.McapRecord], directory: Path) -> None:
    schemas = {r.id: r for r in mcap_records if isinstance(r, records.Schema)}
    channels = {r.id: r for r in mcap_records if isinstance(r, records.Channel)}
    channels_by_topic = {
        c.topic: Channel(schemas[c.schema_id].name, schemas[c.schema_id].data, c.metadata)
        for c in channels.values()
    }
    writer = BagWriter(directory, channels_by_topic)
    for record in mcap_records:
        if isinstance(record, records.Attachment):
            writer.add_attachment(record.name, record.data, record.log_time)
        elif isinstance(record, records.Message):
            topic = channels[record.channel_id].topic
            writer.write(topic, record.data, record.log_time, record.publish_time)
    writer.close()


@cache
def load_typestore() -> Any:
    return get_typestore(Stores.ROS2_JAZZY)
