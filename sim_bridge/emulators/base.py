"""Base class of the emulators: a server thread, locked access to the world, and link faults."""

import random
import tempfile
import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from enum import Enum, auto
from pathlib import Path
from typing import Any, Self

from separation.core.files import find_unused_path
from separation.hardware.signals import Array, Signals
from separation.hardware.tactile.calibration import Calibration
from separation.sim_bridge.world import World

MAX_WAIT_S = 0.02
"""Maximum blocking time of `_serve_once`, and so the maximum delay of a change of `link`."""


class Link(Enum):
    """The state of the emulated connection, for fault injection."""

    HEALTHY = auto()
    SILENT = auto()
    """Connections stay open, but no data is transferred in either direction."""
    GARBAGE = auto()
    """Random bytes replace everything that the device sends."""
    DISCONNECTED = auto()


class Emulator(ABC):
    """A context manager that serves one device of `world` from a background thread.

    The caller advances `world` while holding `lock`.
    """

    device: str
    """The section of the robot file that this class emulates, such as "arm"."""

    def __init__(self, world: World, lock: AbstractContextManager[Any]) -> None:
        self.link = Link.HEALTHY
        self.calibration_directory: Path | None = None
        """Directory for the calibration file. Default: a temporary one, deleted on exit."""
        self.driver_overrides: dict[str, Any] = {}
        """Keys that are added to `driver`."""
        self._world, self._lock = world, lock
        self._random = random.Random(0)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=type(self).__name__, daemon=True)

    def __enter__(self) -> Self:
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="separation-")
        self._open_endpoint()
        self._driver_config = self._build_driver_config()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join()
        self._temporary_directory.cleanup()

    @property
    def driver(self) -> dict[str, Any]:
        """The robot file's `driver` mapping that connects to this emulator, once it has started."""
        return self._driver_config | self.driver_overrides

    def pause_link(self) -> None:
        self.link = Link.SILENT

    def corrupt_link(self) -> None:
        self.link = Link.GARBAGE

    def disconnect_link(self) -> None:
        self.link = Link.DISCONNECTED

    def clear_faults(self) -> None:
        self.link = Link.HEALTHY

    @abstractmethod
    def _build_driver_config(self) -> dict[str, Any]:
        """Return the driver's name and required keys. Called once, after `_open_endpoint`."""

    @abstractmethod
    def _open_endpoint(self) -> None:
        """Open the listening sockets or the terminal, at the same address every time."""

    @abstractmethod
    def _close_endpoint(self) -> None:
        """Close every connection and stop listening."""

    @abstractmethod
    def _serve_once(self) -> None:
        """Handle pending I/O, blocking up to MAX_WAIT_S. Called in a loop while connected."""

    def _step_disconnected(self) -> None:
        """Wait for MAX_WAIT_S. Called in a loop instead of `_serve_once` while disconnected."""
        self._closing.wait(MAX_WAIT_S)

    def _apply_link_fault(self, data: bytes) -> bytes:
        """Return outgoing `data` unchanged, corrupted or dropped, according to `link`."""
        if self.link is Link.GARBAGE:
            return self._random.randbytes(len(data))
        return data if self.link is Link.HEALTHY else b""

    def _save_calibration(self, calibration: Calibration) -> str:
        """Write `calibration` to a new file, and return its absolute path."""
        calibration_directory = self.calibration_directory or Path(self._temporary_directory.name)
        path = find_unused_path(f"emulated-{self.device}", ".yaml", calibration_directory.resolve())
        calibration.save(path)
        return str(path)

    def _read_world(self) -> Signals:
        with self._lock:
            return self._world.read_sensors(self.device)

    def _get_world_target(self) -> Array:
        with self._lock:
            return self._world.target(self.device)

    def _set_world_target(self, target: Array) -> None:
        with self._lock:
            self._world.apply_target(self.device, target)

    def _run(self) -> None:
        is_open = True
        try:
            while not self._closing.is_set():
                if is_open == (self.link is Link.DISCONNECTED):
                    (self._close_endpoint if is_open else self._open_endpoint)()
                    is_open = not is_open
                (self._serve_once if is_open else self._step_disconnected)()
        finally:
            if is_open:
                self._close_endpoint()
