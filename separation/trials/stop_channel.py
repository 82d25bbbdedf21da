"""Socket that sends a run's stop reason from any node to the process that started the run.

It is an abstract Unix datagram socket, so it works when the disk is full or read-only.
"""

import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path

from separation.trials.faults import Fault, FaultCode

MAX_REASON_BYTES = 16_384

_receivers: dict[Path, socket.socket] = {}


def open_stop_channel(run_directory: Path) -> None:
    """Make this process the receiver for the run, until it exits."""
    if previous := _receivers.pop(run_directory, None):
        previous.close()
    receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    receiver.bind(_get_address(run_directory, os.getpid()))
    _receivers[run_directory] = receiver


def send_stop_reason(run_directory: Path, receiver_pid: int, reason: Fault) -> None:
    """Send `reason` without blocking or raising.

    Sending fails only if the receiver has exited, or its queue is full of earlier reasons.
    """
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        content = f"{reason.code} {reason.message}".encode(errors="replace")[:MAX_REASON_BYTES]
        sender.sendto(content, socket.MSG_DONTWAIT, _get_address(run_directory, receiver_pid))


def peek_stop_reason(run_directory: Path) -> Fault | None:
    """Return the first reason sent. None if there is none, or this process is not the receiver."""
    with suppress(KeyError, BlockingIOError, ValueError):
        flags = socket.MSG_PEEK | socket.MSG_DONTWAIT
        content = _receivers[run_directory].recv(MAX_REASON_BYTES, flags)
        code, _, message = content.decode(errors="replace").partition(" ")
        return Fault(message, FaultCode(code))
    return None


def _get_address(run_directory: Path, receiver_pid: int) -> str:
    digest = hashlib.sha256(bytes(run_directory)).hexdigest()[:32]
    return f"\0separation-stop:{receiver_pid}:{digest}"
