"""The `part` key of a robot file: shape, size, mass and friction of the parts to be grasped."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from separation.core.config import Config, Point, Positive, expand_user_path
from separation.core.errors import ConfigError

Shape = Literal["sphere", "cylinder", "capsule", "mesh"]
SIZE_KEYS: dict[str, tuple[str, ...]] = {
    "sphere": ("diameter_m",),
    "cylinder": ("diameter_m", "length_m"),
    "capsule": ("diameter_m", "length_m"),
    "mesh": ("mesh", "vertices_m"),
}
"""The keys that give each shape its size."""
MAX_PART_M = 0.1
MAX_VERTICES = 64
"""Largest vertex count of a mesh's convex hull, since collision time grows with it."""
PELLET_FRICTION = 1.15


class Part(Config):
    shape: Annotated[Shape, BeforeValidator(lambda name: name and str(name).lower())]
    diameter_m: Positive | None = None
    length_m: Positive | None = None
    """Overall length along the axis, including a capsule's end caps."""
    mesh: str | None = None
    """An STL or OBJ file, whose convex hull is taken."""
    mesh_scale: Positive = 1.0
    """Metres per length unit of the mesh file."""
    vertices_m: tuple[Point, ...] | None = Field(None, min_length=4, max_length=MAX_VERTICES)
    """Vertices of a convex shape. If given, `mesh` is not read."""
    mass_kg: Positive
    friction: Positive = Field(PELLET_FRICTION, le=3)
    """Coefficient of friction against the pads and other parts."""

    @model_validator(mode="after")
    def _validate_size_keys(self) -> Self:
        keys = SIZE_KEYS[self.shape]
        for key in sorted(
            {key for shape_keys in SIZE_KEYS.values() for key in shape_keys} - set(keys)
        ):
            if getattr(self, key) is not None:
                raise ValueError(f"a {self.shape} takes no {key}")
        if self.shape == "mesh":
            if self.mesh is None and self.vertices_m is None:
                raise ValueError("a mesh needs its file as mesh, or its corners as vertices_m")
            return self
        for key in keys:
            if (size_m := getattr(self, key)) is None:
                raise ValueError(f"a {self.shape} needs {key}")
            if size_m > MAX_PART_M:
                raise ValueError(f"{key} is {size_m:g}, which looks like millimetres, not metres")
        if self.shape == "capsule" and (self.length_m or 0) <= (self.diameter_m or 0):
            raise ValueError(
                "a capsule's length_m includes both caps, so it exceeds its diameter_m"
            )
        return self

    @property
    def needs_file(self) -> bool:
        return self.shape == "mesh" and self.vertices_m is None

    def resolve_paths(self, directory: Path) -> Self:
        """Return a copy in which a relative `mesh` path is resolved against `directory`."""
        if not self.needs_file:
            return self
        return self.model_copy(
            update={"mesh": str(directory.absolute() / expand_user_path(str(self.mesh)))}
        )

    def __str__(self) -> str:
        sizes_m = [size_m for size_m in (self.diameter_m, self.length_m) if size_m]
        if self.vertices_m:
            sizes_m = [max(axis) - min(axis) for axis in zip(*self.vertices_m, strict=True)]
        size = "×".join(f"{1e3 * size_m:.3g}" for size_m in sizes_m)
        return f"{self.shape} of {size} mm, {1e3 * self.mass_kg:.3g} g, friction {self.friction:g}"


def _create_hexagonal_prism(across_flats_m: float, height_m: float) -> tuple[Point, ...]:
    radius_m, angles_rad = across_flats_m / math.sqrt(3), [step * math.pi / 3 for step in range(6)]
    return tuple(
        (round(radius_m * math.cos(angle_rad), 9), round(radius_m * math.sin(angle_rad), 9), z_m)
        for z_m in (0.0, height_m)
        for angle_rad in angles_rad
    )


PELLET = Part(shape="sphere", diameter_m=0.006, mass_kg=0.0002)
# Masses assume steel, or pressed powder for the tablet. Friction against rubber is not measured.
PARTS = {
    "pellet": PELLET,
    "ball": Part(shape="sphere", diameter_m=0.004, mass_kg=0.00026, friction=0.9),
    "tablet": Part(
        shape="cylinder", diameter_m=0.008, length_m=0.003, mass_kg=0.0002, friction=0.9
    ),
    "m3-nut": Part(
        shape="mesh",
        vertices_m=_create_hexagonal_prism(0.0055, 0.0024),
        mass_kg=0.00038,
        friction=0.9,
    ),
}
DEFAULT_PART = PELLET


def resolve_part_name(value: Any) -> Any:
    """Return the bundled part if `value` is a name, and any other value unchanged."""
    if not isinstance(value, str):
        return value
    if value.lower() not in PARTS:
        raise ValueError(f"{value!r} is none of {', '.join(PARTS)}; give your own part's keys")
    return PARTS[value.lower()]


def find_part(name_or_path: str) -> Part:
    """Return the bundled part of that name, or load a part from that YAML file."""
    if name_or_path.lower() in PARTS:
        return resolve_part_name(name_or_path)
    if not (path := expand_user_path(name_or_path)).is_file():
        raise ConfigError(
            f"There is no part {name_or_path!r}. Give a YAML file, or one of: {', '.join(PARTS)}."
        )
    return Part.load(path, "part file").resolve_paths(path.parent)
