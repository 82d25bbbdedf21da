"""Helpers that copy and edit the example robot file examples/small-hand."""

import shutil
from pathlib import Path

from separation.core.config import dump_yaml, read_yaml

EXAMPLE = Path(__file__).parents[1] / "examples/small-hand"


def copy_small_hand(directory, **changes):
    """Copy the example and return its robot file. `hand__model__file=` sets hand.model.file."""
    shutil.copytree(EXAMPLE, directory, dirs_exist_ok=True)
    return write_edited_copy(Path(directory) / "small-hand.yaml", **changes)


def write_edited_copy(path, to=None, **changes):
    keys = read_yaml(path, "robot file")
    for key, value in changes.items():
        *parents, last = key.split("__")
        section = keys
        for parent in parents:
            section = section[parent]
        section[last] = value
    (to or path).write_text(dump_yaml(keys))
    return to or path
