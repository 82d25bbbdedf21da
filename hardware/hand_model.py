"""The `hand.model` key of a robot file: kinematic model, fingertip pads and joint dynamics."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from separation.core.config import Config, Point, Positive, Range, expand_user_path

BUNDLED_HAND = "dlr-hand-ii"
MAX_PAD_M = 0.1

Quaternion = tuple[float, float, float, float]
NonNegative = Annotated[float, Field(ge=0)]


class Pad(Config):
    """A flat face on a fingertip. Its vectors are in the axes of `frame`."""

    frame: str
    """A body (a link, in URDF) or a site of the model."""
    centre_m: Point = (0.0, 0.0, 0.0)
    normal: Point
    """Outward normal of the face, pointing towards the grasped part."""
    to_tip: Point
    """Direction in the plane of the face, pointing from the knuckle to the fingertip."""
    size_m: tuple[Positive, Positive]
    """Width across the finger, and length along it."""

    @model_validator(mode="after")
    def _validate_geometry(self) -> Self:
        lengths = np.linalg.norm([self.normal, self.to_tip], axis=1).prod()
        if np.linalg.norm(np.cross(self.normal, self.to_tip)) <= 0.5 * lengths:
            raise ValueError("normal and to_tip must be two directions at about a right angle")
        if max(self.size_m) > MAX_PAD_M or np.linalg.norm(self.centre_m) > 3 * MAX_PAD_M:
            raise ValueError("size_m and centre_m are in metres, and these look like millimetres")
        return self


class Joint(Config):
    """A revolute joint that is actuated, or coupled to the actuated joint `leader`."""

    name: str
    position_m: Point
    axis: Point
    range_rad: Range | None = None
    reference_rad: float
    """Joint angle in the model's reference configuration (MuJoCo's `ref`)."""
    leader: str | None = None
    coupling: tuple[float, float] = (0.0, 1.0)
    """(offset, ratio): angle = offset + ratio * leader's angle, both from `reference_rad`."""


class Link(Config):
    """A rigid body, with its pose in the frame of its parent link."""

    position_m: Point
    orientation: Quaternion
    mass_kg: float
    mass_centre_m: Point
    inertia_axes: Quaternion
    inertia_kg_m2: Point
    joints: tuple[Joint, ...]


class Finger(Config):
    """The kinematic chain and inertias of one finger, extracted from a model file."""

    links: tuple[Link, ...] = Field(min_length=1)
    frame_position_m: Point
    """Position of the pad's frame in the frame of the last link."""
    frame_orientation: Quaternion


class HandModel(Config):
    file: str
    """An MJCF or URDF path relative to the robot file, or the name of the bundled hand."""
    forefinger: Pad
    """The pad that carries the tactile skin."""
    thumb: Pad
    damping_nm_s_rad: Positive
    """Damping of the impedance controller. Its stiffness is `hand.limits.stiffness_nm_rad`."""
    friction_nm: NonNegative = 0.02
    tip_friction_nm: NonNegative = 0.04
    """Friction torque of each finger's distal actuated joint."""
    parasitic_stiffness_nm_rad: Positive = 25.0
    """Stiffness of the gear and link after each joint encoder, whose deflection is not measured."""
    rotor_inertia_kg_m2: Positive = 0.002
    fingers: tuple[Finger, Finger] | None = None
    """The content of `file`, embedded so that policy files and trials are self-contained."""

    @property
    def needs_file(self) -> bool:
        return self.fingers is None and self.file != BUNDLED_HAND

    def resolve_paths(self, directory: Path) -> Self:
        """Return a copy in which a relative `file` is resolved against `directory`."""
        if not self.needs_file:
            return self
        return self.model_copy(
            update={"file": str(directory.absolute() / expand_user_path(self.file))}
        )
