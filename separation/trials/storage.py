"""Finding rosbag2 bags, and reading their serialised messages from MCAP or SQLite files."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import zstandard
from mcap.reader import NonSeekingReader, make_reader
from rosbags.rosbag2 import Reader

from separation.core.errors import ConfigError, SeparationError
from separation.trials.bag import DATA_FILE, METADATA_FILE, RECOVERED, recover_bag
from separation.trials.bag_files import (
    decompress_file,
    group_data_files,
    is_data_file,
    is_numbered,
    list_data_files,
)
from separation.trials.record import RECORD_FILE

_MCAP_END_MAGIC = b"\x89MCAP0\r\n"

RawMessage = tuple[str, int, bytes]
"""(fully qualified topic, receive time in ns, CDR bytes)."""


def find_bags(directory: Path) -> list[Path]:
    """Return every bag at or below `directory`, in natural order of their names.

    A single data file also counts as a bag. A split bag without a metadata file is represented by
    its first file.
    """
    if is_data_file(directory):
        return [directory.parent if (directory.parent / RECORD_FILE).exists() else directory]
    if directory.name == RECOVERED and (directory.parent / RECORD_FILE).exists():
        return [directory.parent]
    bags = list(_iter_bags(directory)) if directory.is_dir() else []
    if not bags:
        raise ConfigError(f"There is no bag in {directory}. Give the directory that a run wrote.")
    return bags


def find_trials(directory: Path) -> list[Path]:
    """Return the bag directories that contain a trial.json. Raises `ConfigError` if none do."""
    if not (trials := find_trial_directories(directory)):
        raise ConfigError(f"There is no trial in {directory}. Give the directory that a run wrote.")
    return trials


def find_trial_directories(directory: Path) -> list[Path]:
    # Use os.path.exists, because Path.exists raises in a directory without read permission.
    return [bag for bag in _iter_bags(directory) if os.path.exists(bag / RECORD_FILE)]  # noqa: PTH110


def _iter_bags(directory: Path) -> Iterator[Path]:
    try:
        entries = sorted(directory.iterdir(), key=_get_natural_sort_key)
    except OSError:
        # Yield the unreadable directory as a bag, so that opening it reports the error.
        yield directory
        return
    names = {entry.name for entry in entries}
    first_files = {files[0] for files in group_data_files(entries)}
    if RECORD_FILE in names or (METADATA_FILE in names and first_files) or DATA_FILE in names:
        yield directory
        return
    for entry in entries:
        if entry in first_files:
            yield entry
        elif entry.is_dir() and not entry.name.startswith(".") and not _is_symlink_cycle(entry):
            yield from _iter_bags(entry)


def _get_natural_sort_key(path: Path) -> str:
    """Return a key that sorts trial-10000 after trial-9999."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name)


def _is_symlink_cycle(directory: Path) -> bool:
    return directory.is_symlink() and any(
        ancestor.samefile(directory) for ancestor in directory.parents
    )


class Storage:
    """Reader of one bag. Every read failure raises a `ConfigError` that names the bag."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._translate_read_errors():
            has_record = (path / RECORD_FILE).exists()
            has_recorder_file = (path / DATA_FILE).exists()
            self._files = list_data_files(path, use_metadata=not (has_record and has_recorder_file))
            self.source = path
            """Location of the messages: `path`, or the recovered copy inside it."""
            if self._files == [path / DATA_FILE] and (source := recover_bag(path)) != path:
                self.source, self._files = source, [source / DATA_FILE]
            *earlier_files, last_file = self._files
            if truncated := [file.name for file in earlier_files if _is_truncated(file)]:
                raise EOFError(f"its file {truncated[0]} is truncated")
            self.truncated = self.source != path or _is_truncated(last_file)
            """Whether the writer stopped without closing the bag."""

    def find_sibling_paths(self, name: str) -> list[Path]:
        """Return the paths at which a file that was stored beside the bag may be, nearest first."""
        directory = self.path.absolute().parent
        return [directory / name, *[directory.parent / name] * is_numbered(self.path)]

    def list_topics(self) -> set[str]:
        with self._translate_read_errors():
            return {topic for topics, _ in self._indexes for topic in topics}

    def iter_messages(self, topics: Collection[str] | None) -> Iterator[RawMessage]:
        """Yield these topics, or all, in the order in which they were received."""
        with self._translate_read_errors():
            for path in self._files:
                with decompress_file(path) as file:
                    read_messages = (
                        _read_mcap_messages if file.suffix == ".mcap" else _read_db3_messages
                    )
                    for topic, time_ns, data in read_messages(file, topics):
                        # Detect a compressed message by its zstd header. CDR starts with a zero
                        # byte instead.
                        if data.startswith(zstandard.FRAME_HEADER):
                            yield topic, time_ns, zstandard.decompress(data)
                        else:
                            yield topic, time_ns, data

    def read_attachment(self, name: str) -> bytes | None:
        with self._translate_read_errors():
            contents = {attachments.get(name) for _, attachments in self._indexes} - {None}
        if len(contents) > 1:
            raise ConfigError(
                f"The files of the split bag {self.path} differ in their {name}. "
                "Put separate recordings into separate directories."
            )
        return next(iter(contents), None)

    @cached_property
    def _indexes(self) -> list[tuple[set[str], dict[str, bytes]]]:
        return list(map(_read_index, self._files))

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except SeparationError:
            raise
        except Exception as error:  # The readers, SQLite and zstd share no narrower exception type.
            cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:120]
            raise ConfigError(
                f"Cannot read the bag {self.path}: {cause.rstrip('.') or type(error).__name__}. "
                "Copy it again from where it was recorded."
            ) from None


def _read_index(path: Path) -> tuple[set[str], dict[str, bytes]]:
    """Return the topics and the attachments of one data file."""
    with decompress_file(path) as plain_path:
        if plain_path.suffix != ".mcap":
            with Reader(plain_path) as db3_reader:
                return set(db3_reader.topics), {}
        topics, attachments = set(), {}
        if not _is_truncated(plain_path):
            with plain_path.open("rb") as file:
                summary = (reader := make_reader(file)).get_summary()
                topics = (
                    {channel.topic for channel in summary.channels.values()} if summary else set()
                )
                attachments = {item.name: item.data for item in reader.iter_attachments()}
        return topics or {raw[0] for raw in _read_mcap_messages(plain_path, None)}, attachments


def _read_db3_messages(path: Path, topics: Collection[str] | None) -> Iterator[RawMessage]:
    with Reader(path) as reader:
        connections = [c for c in reader.connections if topics is None or c.topic in topics]
        for connection, time_ns, data in reader.messages(connections) if connections else ():
            yield connection.topic, time_ns, bytes(data)


def _is_truncated(path: Path) -> bool:
    if path.suffix != ".mcap":
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_MCAP_END_MAGIC), 1))
        return file.read() != _MCAP_END_MAGIC


def _read_mcap_messages(path: Path, topics: Collection[str] | None) -> Iterator[RawMessage]:
    """Yield messages by receive time. `mcap` opens a file ten times as fast as rosbags."""
    with path.open("rb") as file:
        if not _is_truncated(path):
            for _, channel, message in make_reader(file, validate_crcs=True).iter_messages(topics):
                yield channel.topic, message.log_time, message.data
            return
        messages = []
        with suppress(Exception):  # Truncation raises various mcap and zstd errors.
            reader = NonSeekingReader(file, validate_crcs=True)
            for _, channel, message in reader.iter_messages(topics, log_time_order=False):
                messages.append((channel.topic, message.log_time, message.data))
        yield from sorted(messages, key=lambda raw: raw[1])
