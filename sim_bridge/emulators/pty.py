"""A pseudo-terminal that emulates a USB serial adapter."""

import os
import select
import tty
from contextlib import suppress
from pathlib import Path

from separation.sim_bridge.emulators.base import Emulator


class PseudoTerminal:
    """The device side of a serial line. A driver opens the symlink `link` as its port."""

    def __init__(self, link: Path) -> None:
        self.link = link
        # Keep the slave open, or reading the master fails while no driver is connected.
        self._master_fd, self._slave_fd = os.openpty()
        tty.setraw(self._slave_fd)
        os.set_blocking(self._master_fd, False)
        link.symlink_to(os.ttyname(self._slave_fd))

    def read(self, timeout_s: float) -> bytes:
        """Return the bytes that the driver has sent, waiting up to `timeout_s` for any."""
        ready, _, _ = select.select([self._master_fd], [], [], max(timeout_s, 0.0))
        return os.read(self._master_fd, 4096) if ready else b""

    def write(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # Like a serial line, drop data if the buffer is full.
            os.write(self._master_fd, data)

    def close(self) -> None:
        self.link.unlink()
        os.close(self._master_fd)
        os.close(self._slave_fd)


class SerialEmulator(Emulator):
    """An emulator on a pseudo-terminal. Each reconnect links `port` to a new terminal."""

    @property
    def port(self) -> Path:
        return Path(self._temporary_directory.name) / self.device

    def _open_endpoint(self) -> None:
        self._terminal = PseudoTerminal(self.port)

    def _close_endpoint(self) -> None:
        self._terminal.close()
