"""A small tmpfs in a private mount namespace, for tests of a full disk."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

MOUNT_SCRIPT = 'mount -t tmpfs -o size="$1"k tmpfs "$2" && echo mounted && read _'


class SmallDisk:
    def __init__(self, mount_point, pid):
        self.mount_point = mount_point
        """The tmpfs path as seen by commands that start with `command_prefix`."""
        self.command_prefix = ["nsenter", f"-t{pid}", "-U", "-m", "-w", "--preserve-credentials"]
        self.path = Path(f"/proc/{pid}/root{mount_point}")
        """The tmpfs path as seen by the test process."""

    def fill(self, free_bytes=0):
        with (self.path / "ballast").open("ab", buffering=0) as file:
            file.write(bytes(max(shutil.disk_usage(self.path).free - free_bytes, 0)))


@contextmanager
def mount_small_disk(mount_point, size_kb):
    """Yield a `SmallDisk`, or skip the test where mounting is not permitted."""
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("unshare and nsenter are not installed")
    mount_point.mkdir()
    command = ["unshare", "-rm", "sh", "-c", MOUNT_SCRIPT, "sh", str(size_kb), mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("Mounting a tmpfs in a private namespace is not permitted")
        yield SmallDisk(mount_point, holder.pid)
