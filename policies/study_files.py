"""Write the tables, results and plots of `separation study`."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from separation.core.files import create_atomically, write_atomically


def write_study_files(output_directory: Path, contents: Mapping[str, str | Figure]) -> list[str]:
    """Write each text or figure atomically under its file name, and return the paths."""
    for name, content in contents.items():
        if isinstance(content, str):
            write_atomically(output_directory / name, content.encode())
        else:
            with create_atomically(output_directory / name) as temporary_path:
                content.savefig(temporary_path)
    return [str(output_directory / name) for name in contents]
