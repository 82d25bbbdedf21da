"""Bristle friction model of the gel: a grid of springs that each slip at their Coulomb limit.

Both the grip force and the marker field derive from the bristle displacements, so they agree.
Points in the plane of the pads are complex: real along the bar, imaginary upwards.
"""

import numpy as np

from separation.hardware.signals import Array

PAD_HALF_SIZE_M = (0.008, 0.010)
MARKER_HALF_SIZE_M = (0.005, 0.007)
MARKER_ROWS, MARKER_COLS = 8, 6
PADS = 2
RELAXATION_S = 0.005
"""Relaxation time of the gel: its viscosity divided by its stiffness."""

_CELLS = np.array([-0.75, -0.25, 0.25, 0.75])
BRISTLES_M = (PAD_HALF_SIZE_M[0] * _CELLS + 1j * PAD_HALF_SIZE_M[1] * _CELLS[:, None]).ravel()
MEAN_SQUARE_RADIUS_M2 = float(np.mean(np.abs(BRISTLES_M) ** 2))
# A pad is slightly domed, so its corners have the lowest pressure and slip first.
_DOME = (1 - 0.25 * (_CELLS**2 + _CELLS[:, None] ** 2)).ravel()
PRESSURE = _DOME / _DOME.mean()


def _build_interpolation_matrix(axis: int, marker_count: int) -> Array:
    positions_m = np.linspace(-1, 1, marker_count) * MARKER_HALF_SIZE_M[axis]
    return np.array([np.interp(positions_m, PAD_HALF_SIZE_M[axis] * _CELLS, e) for e in np.eye(4)])


_TO_MARKERS = np.kron(
    _build_interpolation_matrix(1, MARKER_ROWS)[:, ::-1],
    _build_interpolation_matrix(0, MARKER_COLS),
)


def limit_stretch(stretch_m: Array, limit_m: Array) -> Array:
    """Return the bristle displacements with their magnitudes clipped to the friction limit."""
    return stretch_m * (limit_m / np.maximum(np.abs(stretch_m), limit_m + 1e-30))


def compute_marker_field_m(stretch_m: Array) -> Array:
    """Interpolate bristles (..., 16) to marker shear (..., 8, 6, 2): (along the bar, down)."""
    field = np.stack([stretch_m.real @ _TO_MARKERS, -stretch_m.imag @ _TO_MARKERS], axis=-1)
    return field.reshape(*stretch_m.shape[:-1], MARKER_ROWS, MARKER_COLS, 2)
