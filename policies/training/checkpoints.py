"""Checkpoint files: a trainer's state, its progress, and the settings that produced them."""

import io
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from separation.core.errors import ConfigError
from separation.core.files import write_atomically
from separation.core.migrations import migrate_checkpoint
from separation.policies.training import distributed

VERSION = 2


@dataclass(frozen=True)
class Progress:
    """The position of a training run."""

    step_count: int = 0
    """Environment steps completed, summed over all processes."""
    iteration: int = 0
    """Iterations completed, which is also the index of the next one."""


class CheckpointFile:
    """A checkpoint path and the settings that a checkpoint there must match.

    Only rank 0 accesses the file, so the machines of a job need no shared directory.
    """

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self._settings = path, _flatten_settings(settings)

    def load(self) -> tuple[Progress, dict[str, Any]] | None:
        """Return the saved progress and trainer state on every rank, or None if there is no file.

        Raises `ConfigError` if the file is damaged or was written with other settings.
        """
        exists = distributed.get_rank() == 0 and self.path.exists()
        return distributed.gather_objects(self._read_file() if exists else None)[0]

    def save(self, progress: Progress, trainer_state: dict[str, Any]) -> None:
        """Replace the file atomically. Raises `StorageError` if it cannot be written."""
        if distributed.get_rank() > 0:
            return
        checkpoint = {
            "version": VERSION,
            "settings": self._settings,
            "progress": asdict(progress),
            "trainer": trainer_state,
        }
        # Serialised in memory, because torch.save reports a full disk as a RuntimeError.
        torch.save(checkpoint, buffer := io.BytesIO())
        write_atomically(self.path, buffer.getvalue())

    def _read_file(self) -> tuple[Progress, dict[str, Any]]:
        try:
            checkpoint = torch.load(self.path, map_location="cpu", weights_only=True)
            if checkpoint["version"] == 1:
                checkpoint = migrate_checkpoint(checkpoint)
        except Exception:  # torch's errors have no narrower base class.
            checkpoint = None
        if checkpoint is None or checkpoint["version"] != VERSION:
            raise ConfigError(
                f"{self.path} is damaged, or is not a checkpoint of this release. "
                "Remove it, or give another --out."
            )
        for name, value in self._settings.items():
            if (saved_value := checkpoint["settings"].get(name)) != value:
                raise ConfigError(
                    f"{self.path} was made with {name} = {saved_value}, not {value}. "
                    "Repeat that run's options to resume it, or give another --out."
                )
        return Progress(**checkpoint["progress"]), checkpoint["trainer"]


def _flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested `settings` as one dictionary with keys such as `practice.steps`."""
    flattened: dict[str, Any] = {}
    for name, value in settings.items():
        is_nested = isinstance(value, dict)
        flattened |= _flatten_settings(value, f"{name}.") if is_nested else {prefix + name: value}
    return flattened
