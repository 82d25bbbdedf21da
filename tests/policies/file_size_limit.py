import resource
from contextlib import contextmanager


@contextmanager
def limit_file_size(max_bytes):
    """Make the kernel fail writes beyond `max_bytes` of any file, as on a full disk."""
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)
