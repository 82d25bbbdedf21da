import errno
import os

import pytest

from separation.core.errors import ConfigError, StorageError
from separation.core.files import create_atomically, read_bounded, write_atomically


@pytest.mark.parametrize(("max_bytes", "limit"), [(2 * 1024, "2 kB"), (3 * 1024**2, "3 MB")])
def test_read_bounded_accepts_limit_and_rejects_one_more_byte(max_bytes, limit, tmp_path):
    (path := tmp_path / "a.stl").write_bytes(bytes(max_bytes))
    assert read_bounded(path, "mesh", max_bytes, "Export less") == bytes(max_bytes)
    path.write_bytes(bytes(max_bytes + 1))
    with pytest.raises(ConfigError, match=rf"a.stl is over {limit}\. Export less\."):
        read_bounded(path, "mesh", max_bytes, "Export less")


def test_read_bounded_directory_raises_config_error(tmp_path):
    with pytest.raises(ConfigError, match=r"Cannot read the mesh .*: Is a directory"):
        read_bounded(tmp_path, "mesh", 1024, "Export less")


def test_write_atomically_creates_parents_and_replaces_content(tmp_path):
    path = tmp_path / "parent" / "result.bin"
    write_atomically(path, b"old")
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert list(path.parent.iterdir()) == [path]


def test_write_atomically_without_overwrite_keeps_existing_file(tmp_path):
    write_atomically(path := tmp_path / "result.bin", b"old", overwrite=False)
    with pytest.raises(StorageError, match=r"result\.bin: File exists"):
        write_atomically(path, b"new", overwrite=False)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), StorageError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_create_atomically_failed_block_keeps_old_content(error, expected_type, tmp_path):
    (path := tmp_path / "result.bin").write_bytes(b"old")

    def write_partially():
        with create_atomically(path) as temporary_path:
            temporary_path.write_bytes(b"partial")
            raise error

    with pytest.raises(expected_type):
        write_partially()
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
