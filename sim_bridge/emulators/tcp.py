"""Base class of the emulators that listen on TCP ports of a loopback address."""

import secrets
import selectors
import socket
from abc import abstractmethod
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from separation.core.errors import DeviceError
from separation.sim_bridge.emulators.base import Emulator, Link

MAX_BIND_ATTEMPTS = 8


@dataclass(eq=False)
class Connection:
    """An accepted client socket and the server port that it connected to."""

    port: int
    socket: socket.socket
    received: bytes = b""
    """Received bytes that have not been parsed yet."""

    def take_lines(self) -> list[str]:
        """Remove the complete lines from `received`, and return them as text."""
        *lines, self.received = self.received.split(b"\n")
        return [line.decode(errors="replace").strip() for line in lines]


class TcpEmulator(Emulator):
    """Listens on `ports` at a random loopback address, `host`.

    The devices' ports are fixed, so concurrent emulators need different addresses.
    """

    ports: tuple[int, ...]
    host = ""

    def _open_endpoint(self) -> None:
        for _ in range(MAX_BIND_ATTEMPTS):
            host = self.host or "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))
            with suppress(OSError), ExitStack() as stack:
                servers = [
                    stack.enter_context(socket.create_server((host, port))) for port in self.ports
                ]
                stack.pop_all()
                self.host, self._selector = host, selectors.DefaultSelector()
                for server in servers:
                    self._selector.register(server, selectors.EVENT_READ)
                return
        raise DeviceError(
            f"The {self.device} emulator cannot listen on ports {self.ports} of a loopback "
            "address. Stop the program that binds them on all addresses, such as URSim."
        )

    def _close_endpoint(self) -> None:
        for key in list(self._selector.get_map().values()):
            if key.data:
                self._close_connection(key.data)
            else:
                self._as_socket(key).close()
        self._selector.close()

    def _process_sockets(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for connections and data, and handle them.

        While the link is SILENT, incoming data stays queued and is handled afterwards, as with TCP.
        """
        if self.link is Link.SILENT:
            self._closing.wait(timeout_s)
            return
        for key, _ in self._selector.select(timeout_s):
            if key.data:
                self._read(key.data)
            else:
                self._accept_connection(self._as_socket(key))

    def _write(self, connection: Connection, data: bytes) -> None:
        with suppress(OSError):  # The next read closes a broken connection.
            connection.socket.send(self._apply_link_fault(data))

    @abstractmethod
    def _on_data(self, connection: Connection) -> None:
        """Consume and handle the complete requests in `connection.received`."""

    def _on_connect(self, connection: Connection) -> None:
        """Handle a new connection. The default does nothing."""

    def _close_connection(self, connection: Connection) -> None:
        self._selector.unregister(connection.socket)
        connection.socket.close()

    def _accept_connection(self, server: socket.socket) -> None:
        client, _ = server.accept()
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection = Connection(server.getsockname()[1], client)
        self._selector.register(client, selectors.EVENT_READ, connection)
        self._on_connect(connection)

    def _read(self, connection: Connection) -> None:
        try:
            data = connection.socket.recv(65536)
        except OSError:
            data = b""
        if data:
            connection.received += data
            self._on_data(connection)
        else:
            self._close_connection(connection)

    @staticmethod
    def _as_socket(key: selectors.SelectorKey) -> socket.socket:
        assert isinstance(key.fileobj, socket.socket)
        return key.fileobj
