"""Find the data files that make up one rosbag2 bag, with or without its metadata file."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

import zstandard
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from separation.core.errors import ConfigError
from separation.trials.bag import METADATA_FILE

_DATA_FILE_NAME = re.compile(
    r"(?!\.)(?P<stem>.+?)(_(?P<index>0|[1-9]\d*))?\.(?P<format>mcap|db3)(\.zstd)?"
)
"""rosbag2 names the files of a bag STEM_0, STEM_1 and so on. Hidden files are never data."""


def is_data_file(path: Path) -> bool:
    return bool(_DATA_FILE_NAME.fullmatch(path.name)) and path.is_file()


def is_numbered(path: Path) -> bool:
    """Return whether `path` is named like a file that rosbag2 wrote into a bag directory."""
    return bool((match := _DATA_FILE_NAME.fullmatch(path.name)) and match["index"])


def group_data_files(paths: Iterable[Path]) -> list[list[Path]]:
    """Group the data files among one directory's entries by bag, each in recording order."""
    groups: dict[str, dict[int, Path]] = {}
    bags = []
    for path in sorted(filter(is_data_file, paths)):
        match = _DATA_FILE_NAME.fullmatch(path.name)
        assert match is not None
        if path.suffix == ".zstd" and path.with_suffix("").exists():
            continue  # Skip an incomplete copy: the recorder stopped while compressing it.
        if match["index"]:
            key = f"{match['stem']}/{match['format']}"
            groups.setdefault(key, {})[int(match["index"])] = path
        else:
            bags.append([path])
    for key, parts in groups.items():
        files = [parts[index] for index in sorted(parts)]
        is_split = 0 in parts or key.partition("/")[0] == files[0].absolute().parent.name
        bags += [files] if is_split else [[path] for path in files]
    return bags


def list_data_files(bag: Path, *, use_metadata: bool = True) -> list[Path]:
    """Return the files of a bag directory, or of the bag that the data file `bag` is part of.

    Raises ConfigError if one is missing, since the trials in it would be lost unnoticed.
    """
    if bag.is_file():
        if not is_numbered(bag):
            return [bag]
        prefix = bag.name.rpartition("_")[0]
        siblings = [path for path in bag.parent.iterdir() if path.name.startswith(prefix)]
        groups = [group for group in group_data_files(siblings) if bag in group] or [[bag]]
    elif use_metadata and (files := _read_listed_files(bag)):
        if missing := [path.name for path in files if not path.is_file()]:
            raise ConfigError(
                f"The bag {bag} lacks {missing[0]}, which its {METADATA_FILE} lists. Copy it "
                "again, or run `ros2 bag reindex` if its files were renamed."
            )
        return files
    elif not (groups := group_data_files(bag.iterdir())):
        raise FileNotFoundError("its messages are missing")
    files = next((group for group in groups if is_numbered(group[0])), groups[0])
    if len(files) > 1:
        indices = [int(re.findall(r"_(\d+)\.", path.name)[-1]) for path in files]
        for path, index, next_index in zip(files, indices, indices[1:], strict=False):
            if next_index != index + 1:
                raise ConfigError(
                    f"The split bag in {path.parent} lacks the file after {path.name}. Copy it "
                    "again, or rename the files if they are separate recordings."
                )
    return files


def _read_listed_files(directory: Path) -> list[Path]:
    """Return the files that the metadata lists, or none if a killed recorder left no valid one."""
    with suppress(FileNotFoundError, YAMLError, LookupError, TypeError):
        metadata = YAML(typ="safe").load((directory / METADATA_FILE).read_bytes())
        names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        # Keep only the file name: before version 4, each path starts with the bag's directory, with
        # either separator.
        return [directory / PureWindowsPath(name).name for name in names]
    return []


@contextmanager
def decompress_file(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary decompressed copy if rosbag2 compressed the whole file."""
    if path.suffix != ".zstd":
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory) / path.stem
        with zstandard.open(path, "rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy
