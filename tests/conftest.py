"""Isolates tests from real robots: a private DDS domain, and a network namespace if permitted."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys

import pytest

from separation.ros.middleware import restrict_dds_to_loopback
from separation.trials import namespace

pytest_plugins = ["tests.stall_reruns"]

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
DOMAIN_IDS = range(60, 100)
_lock_sockets = []


def _isolate_network():
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))


def _reserve_domain_id():
    for domain_id in DOMAIN_IDS:
        lock_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            lock_socket.bind(f"\0separation-tests:{domain_id}")
        except OSError:
            lock_socket.close()
            continue
        _lock_sockets.append(lock_socket)
        os.environ["ROS_DOMAIN_ID"] = str(domain_id)
        return
    raise RuntimeError("All DDS domain ids for tests are in use.")


# A shell starts background jobs with SIGINT ignored, and child processes would inherit that.
# A handler, in contrast, is reset to the default action by exec.
signal.signal(signal.SIGINT, signal.default_int_handler)

if sys.platform == "linux":
    if "PYTEST_XDIST_WORKER" not in os.environ:  # xdist workers inherit the namespace.
        _isolate_network()
    _reserve_domain_id()
    restrict_dds_to_loopback()


@pytest.fixture(autouse=True)
def _release_namespaces():
    """Release each ROS namespace that a test claims in this process, so later runs get `/`."""
    yield
    while namespace._claims:
        namespace._claims.popitem()[1].close()
