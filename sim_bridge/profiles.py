"""Simulator profiles: versioned YAML files of the randomisation ranges that differ from `nominal`.

A task bundles its profiles in a directory `profiles` beside the module of its randomisation class.
"""

from dataclasses import fields, replace
from difflib import get_close_matches
from inspect import getfile
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from separation.core.config import Config, Range, expand_user_path
from separation.core.errors import ConfigError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

DEFAULT_PROFILE = "nominal"


class Profile(Config):
    version: Literal[1]
    randomisation: dict[str, Range] = Field(default_factory=dict)
    """[low, high] by the name of a `--randomisation.*` option, with underscores."""


def list_bundled_profiles(randomisation_class: type) -> dict[str, Path]:
    """Return the path of each bundled profile of the task that `randomisation_class` belongs to."""
    directory = Path(getfile(randomisation_class)).with_name("profiles")
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


def load_profile(name_or_path: str | Path, randomisation_class: type) -> Profile:
    """Read a bundled profile or a file, and validate its ranges with `randomisation_class`."""
    bundled_paths = list_bundled_profiles(randomisation_class)
    path = bundled_paths.get(str(name_or_path)) or expand_user_path(name_or_path)
    if not path.exists():
        raise ConfigError(
            f"The profile {name_or_path} does not exist. Give {', '.join(bundled_paths)} or the "
            "path of a YAML file."
        )
    profile = Profile.load(path, "profile")
    known_names = [field.name for field in fields(randomisation_class)]
    for name in profile.randomisation:
        if name not in known_names:
            remedy = f"Use a profile for this task, with names from {', '.join(known_names)}"
            if matches := get_close_matches(name, known_names, 1, 0.8):
                remedy = f"Rename it to {matches[0]}"
            raise ConfigError(f"The profile {path}: randomisation.{name} is unknown. {remedy}.")
    try:
        randomisation_class(**profile.randomisation)
    except ConfigError as error:
        raise ConfigError(f"The profile {path}: {error}") from None
    return profile


def apply_profile[T: DataclassInstance](randomisation: T, name_or_path: str | Path) -> T:
    """Return `randomisation`, a dataclass of ranges, with the ranges that the profile sets."""
    return replace(randomisation, **load_profile(name_or_path, type(randomisation)).randomisation)
