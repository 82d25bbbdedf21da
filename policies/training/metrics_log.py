"""Scalar metrics in TensorBoard's event file format."""

import io
import os
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from separation.core.files import translate_write_errors, write_atomically


class MetricsLog:
    """Appends scalars to a new event file in `directory`.

    Writes are synchronous. `SummaryWriter` writes from a background thread, in which a full disk
    prints a traceback.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / f"events.out.tfevents.{time.time_ns()}.{os.getpid()}"

    def write_scalars(self, scalars: Mapping[str, float], step_count: int) -> None:
        """Append one event with `scalars` by tag. Raises `StorageError` if the write fails."""
        if not self._path.exists():
            write_atomically(self._path, _encode_event(Event(file_version="brain.Event:2")))
        event = Event(step=step_count)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        with translate_write_errors(self._path):
            size_bytes = self._path.stat().st_size
            try:
                with self._path.open("ab") as file:
                    file.write(_encode_event(event))
            except OSError:
                os.truncate(self._path, size_bytes)  # Removes the incomplete record.
                raise


def _encode_event(event: Event) -> bytes:
    event.wall_time = time.time()
    RecordWriter(buffer := io.BytesIO()).write(event.SerializeToString())
    return buffer.getvalue()
