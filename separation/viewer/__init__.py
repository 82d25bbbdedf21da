"""Visualisation of a live run or a recorded trial, in a browser or as a video."""

from importlib.util import find_spec

from separation.core.errors import ConfigError


def require_viewer() -> None:
    if not all(find_spec(module) for module in ("av", "PIL", "viser")):
        raise ConfigError(
            "The viewer needs the view extra. Run pip install -e '.[view]' in the checkout."
        )
