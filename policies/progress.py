"""Progress bars, which are disabled by default. The CLI calls `enable_progress_bars`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

_enabled = ContextVar("progress_bars_enabled", default=False)


@contextmanager
def enable_progress_bars(enabled: bool = True) -> Iterator[None]:
    """Set whether the progress bars created in the block are written to standard error."""
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


def create_progress_bar(name: str, total: int, initial: int = 0, transient: bool = False) -> "tqdm":
    """Return a progress bar. A `transient` bar appears only on a terminal, and is then erased."""
    # Import lazily: every command imports this module, and most need no progress bar.
    from tqdm import tqdm

    return tqdm(
        desc=name,
        total=total,
        initial=initial,
        unit_scale=True,
        mininterval=1,
        leave=not transient,
        disable=(None if transient else False) if _enabled.get() else True,
    )
