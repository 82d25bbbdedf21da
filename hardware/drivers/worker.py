"""Base class for a driver that does blocking I/O in a thread, so that its methods never block."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque

from separation.core.errors import DeviceError
from separation.hardware.devices import Reading
from separation.hardware.signals import Signals

RECONNECT_DELAY_S = 0.25
CLOSE_TIMEOUT_S = 2.0


class Worker(ABC):
    """A sensor that stores its latest reading or fault, and reconnects after a failure.

    The constructor starts the thread, so a subclass must call it last.
    """

    def __init__(self, label: str) -> None:
        """Start the thread. `label` prefixes fault messages, such as "The gripper at HOST"."""
        self._label = label
        self._latest: Reading | str | None = None
        self._unread_faults: deque[str] = deque(maxlen=1)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=label, daemon=True)
        self._thread.start()

    def read(self) -> Reading | None:
        """Return the latest reading, or None before the first. Raises DeviceError on a fault."""
        latest = self._unread_faults.pop() if self._unread_faults else self._latest
        if isinstance(latest, str):
            raise DeviceError(latest)
        return latest

    def close(self) -> None:
        """Set `_closing`, and wait up to CLOSE_TIMEOUT_S for the thread to end."""
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT_S)

    @abstractmethod
    def _serve(self) -> None:
        """Connect, call `_publish` until `_closing` is set, and disconnect. Raise on a failure."""

    def _publish(self, signals: Signals, measured_s: float | None = None) -> None:
        """Store a reading measured at `measured_s` on `time.monotonic` (default: now)."""
        self._latest = Reading(time.monotonic() if measured_s is None else measured_s, signals)

    def _report_fault(self, fault: str) -> None:
        """Make `read` raise `fault` until the next `_publish`, and at least once."""
        self._unread_faults.append(fault)
        self._latest = fault

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._serve()
            except DeviceError as error:
                self._report_fault(str(error))
            except Exception as error:  # If the thread died, `read` would return stale data.
                cause = str(error) or type(error).__name__
                self._report_fault(
                    f"{self._label} is disconnected: {cause}. Check its cable and power."
                )
            self._closing.wait(RECONNECT_DELAY_S)
