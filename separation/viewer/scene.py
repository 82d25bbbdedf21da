"""`SceneRenderer`, the interface through which a task is drawn, and its data types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from separation.hardware.signals import Array
from separation.viewer.canvas import Canvas
from separation.viewer.colours import Colour

Snapshot = Mapping[str, Any]
"""The latest value of each topic received so far: an array, or parsed JSON."""
UNKNOWN = "–"


@dataclass(frozen=True)
class Shape:
    """A solid in the 3D scene."""

    name: str
    """Identifies the shape across frames. Its kind, size and colour must not change."""
    kind: Literal["box", "capsule", "polyhedron"]
    size_m: tuple[float, ...]
    """Half extents; for a capsule, the radius and the half length along z (0 for a sphere)."""
    position_m: Array
    colour: Colour
    axes: Array = field(default_factory=lambda: np.eye(3))
    """The rotation matrix (3, 3) from the shape's frame to the scene's."""
    opacity: float = 1.0
    is_background: bool = False
    """Whether the video draws this shape first, so that it occludes no other shape."""
    faces_m: tuple[Array, ...] = ()
    """For a convex polyhedron, each face's vertices (k, 3), anticlockwise as seen from outside."""


class Camera(NamedTuple):
    position_m: tuple[float, float, float]
    look_at_m: tuple[float, float, float]
    field_of_view_rad: float = 0.5
    """The vertical field of view."""


class EstimateRow(NamedTuple):
    """A row of the table that compares the policy's estimates with the ground truth."""

    quantity: str
    estimate: str
    truth: str


class SceneRenderer(Protocol):
    """Draws one task. Any topic may be missing from a snapshot, as ground truth is on hardware."""

    camera: Camera
    topics: tuple[str, ...]
    """The sensor topics that the renderer needs in its snapshots."""

    def create_shapes(self, snapshot: Snapshot) -> list[Shape]:
        """Return the 3D scene, with z up."""

    def create_estimate_rows(self, snapshot: Snapshot) -> list[EstimateRow]: ...

    def draw_panel(self, snapshot: Snapshot) -> Canvas:
        """Return the 2D side panel, which shows the tactile readings and the estimates."""


def get_scalar(values: Mapping[str, Any], key: str) -> float:
    """Return the first element of `values[key]`, or NaN if `key` is missing."""
    return float(np.ravel(values.get(key, np.nan))[0])


def format_value(value: float, pattern: str) -> str:
    return pattern.format(value) if np.isfinite(value) else UNKNOWN
