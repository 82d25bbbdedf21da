"""Size-bounded file reads and atomic file writes."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from separation.core.errors import ConfigError, StorageError

OUT_OF_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def read_bounded(path: Path, file_type: str, max_bytes: int, remedy: str) -> bytes:
    """Return the file's content. Raises `ConfigError` if it is unreadable or over `max_bytes`.

    `file_type` (such as "mesh") and `remedy` (for an oversized file) appear in the message.
    """
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read the {file_type} {path}: {error.strerror}. Check the path."
        ) from None
    check_size(content, path, max_bytes, remedy)
    return content


def check_size(content: bytes, path: Path | str, max_bytes: int, remedy: str) -> None:
    if len(content) > max_bytes:
        limit = f"{max_bytes >> 20} MB" if max_bytes >> 20 else f"{max_bytes >> 10} kB"
        raise ConfigError(f"{path} is over {limit}. {remedy}.")


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` raised in the block to a `StorageError` that names `path`."""
    try:
        yield
    except OSError as error:
        out_of_space = error.errno in OUT_OF_SPACE_ERRNOS
        remedy = "Free some space, or choose" if out_of_space else "Choose"
        cause = error.strerror or error
        raise StorageError(f"Cannot write {path}: {cause}. {remedy} another path.") from None


@contextmanager
def create_atomically(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, then sync it and rename it to `path` if the block succeeds.

    The temporary path has the same name as `path`, in an otherwise empty directory. The block
    may create a file or a directory there. Missing parents of `path` are created. After any
    failure or power loss, `path` has either its old content or the complete new content.

    Raises `StorageError` for any `OSError`. For a library that reports write failures in
    another way, such as `torch.save`, serialise to memory and call `write_atomically`.
    """
    with translate_write_errors(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as temporary_directory:
            temporary_path = Path(temporary_directory) / path.name
            yield temporary_path
            _sync_to_disk(temporary_path)
            if not overwrite:
                # Reserve the name by exclusive creation, since FAT and exFAT have no hard links.
                path.touch(exist_ok=False)
            temporary_path.replace(path)
        # Sync the directory to persist the rename. Some network file systems do not support that.
        with suppress(OSError):
            _sync_to_disk(path.parent)


def write_atomically(path: Path, content: bytes, *, overwrite: bool = True) -> None:
    """Write `content` to `path` with the guarantees of `create_atomically`."""
    with create_atomically(path, overwrite=overwrite) as temporary_path:
        temporary_path.write_bytes(content)


def write_new(path: Path, content: bytes) -> None:
    """Write `content` atomically. Raises `StorageError` if `path` exists."""
    write_atomically(path, content, overwrite=False)


def _sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def find_unused_path(stem: str, suffix: str, directory: Path = Path(), beside: str = "") -> Path:
    """Return the first of stem, stem-2, stem-3, ... with `suffix` that is not in `directory`.

    `beside` is the suffix of a companion file with the same stem, which must not exist either.
    """
    stems = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
    suffixes = {suffix, beside or suffix}
    unused_stem = next(
        name for name in stems if not any((directory / (name + e)).exists() for e in suffixes)
    )
    return directory / (unused_stem + suffix)
