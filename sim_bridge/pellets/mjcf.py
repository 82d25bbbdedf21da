"""MJCF formatting and rotation helpers."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from separation.hardware.signals import Array


def format_numbers(values: Iterable[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def format_pose(position_m: Array, axes: Array) -> str:
    """Return MJCF pose attributes, rounded so that the XML is identical on every CPU."""
    position_m, xy_axes = position_m.round(9) + 0.0, axes[:, :2].T.ravel().round(9) + 0.0
    return f'pos="{format_numbers(position_m)}" xyaxes="{format_numbers(xy_axes)}"'


def to_rotation_matrix(quaternions: ArrayLike) -> Array:
    """Return the matrices (..., 3, 3) of unit quaternions (..., 4), whose real part is first."""
    real, imaginary = np.split(np.asarray(quaternions, float), [1], axis=-1)
    cross = np.cross(np.eye(3), imaginary[..., None, :])
    return np.eye(3) + 2 * (real[..., None] * cross + cross @ cross)


def normalise_vector(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)


def format_mujoco_error(error: Exception) -> str:
    """Return MuJoCo's message on one line."""
    return " ".join(str(error).removeprefix("Error: ").split()).rstrip(".")[:200]
