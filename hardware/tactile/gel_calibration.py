"""Gel calibration (rest positions of the markers, and scale): file format, fit and use."""

import datetime
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from separation.core.config import Positive
from separation.hardware.signals import Array
from separation.hardware.tactile.calibration import Calibration, CalibrationError
from separation.hardware.tactile.layout import Orientation
from separation.hardware.tactile.marker_grid import MAX_MARKERS, MIN_SIDE, MarkerGrid
from separation.hardware.tactile.tracker import MarkerTracker

MINI_M_PER_PX = 0.0634e-3
"""The vendor's scale for a GelSight Mini image that is cropped and resized to 320 x 240."""
FIELD_SPACING_M = 0.002
"""Sample spacing of the shear field.

It equals the simulated marker pitch, so that a rotation gives the same field on any marker grid.
"""
MAX_REST_STD_PX = 0.5


class GelCalibration(Calibration):
    """Marker geometry in camera image coordinates, so it is independent of the mounting."""

    kind: Literal["gel"] = "gel"
    m_per_px: Positive
    height_px: PositiveInt = Field(le=4096)
    width_px: PositiveInt = Field(le=4096)
    diameter_px: Positive
    pitch_px: Positive
    bright_markers: bool = False
    markers: list[tuple[int, int, float, float]] = Field(
        min_length=MIN_SIDE**2, max_length=MAX_MARKERS
    )
    """Row, column, x and y of each marker at rest."""

    @model_validator(mode="after")
    def _validate_geometry(self) -> Self:
        table = np.array(self.markers)
        upper_bounds = (len(table), len(table), self.width_px, self.height_px)
        if (table < 0).any() or (table >= upper_bounds).any():
            raise ValueError("a marker lies outside the grid or the image")
        if not 2 <= self.diameter_px < self.pitch_px < min(self.height_px, self.width_px):
            raise ValueError("diameter_px, pitch_px and the image's size must rise in that order")
        return self

    def create_tracker(self) -> MarkerTracker:
        table = np.array(self.markers)
        indices, centres_px = table[:, :2].astype(int), table[:, 2:].copy()
        grid = MarkerGrid(centres_px, indices, self.diameter_px, self.pitch_px, self.bright_markers)
        return MarkerTracker(grid, (self.height_px, self.width_px))


class ShearField:
    """Converts gel images to (rows, cols, 2) marker displacements (right, down) in m."""

    def __init__(
        self, calibration: GelCalibration, orientation: Orientation, rows: int, cols: int
    ) -> None:
        self._tracker = calibration.create_tracker()
        sensor_shape = orientation.get_sensor_shape(rows, cols)
        weights = self._tracker.grid.compute_resampling_weights(
            *sensor_shape, FIELD_SPACING_M / calibration.m_per_px
        )
        weights = weights.reshape(*sensor_shape, -1)
        self._weights = np.ascontiguousarray(orientation.transform_grid(weights))
        self._to_m = orientation.get_vector_transform() * calibration.m_per_px

    def measure_shear(self, image: Array) -> tuple[Array, float]:
        """Return the shear field (rows, cols, 2) in m, and the fraction of markers detected."""
        result = self._tracker.track_markers(image)
        return self._weights @ (result.displacements_px @ self._to_m), float(result.detected.mean())


def fit_gel(
    rest_images: Sequence[Array],
    *,
    sensor: str,
    date: datetime.date,
    marker_pitch_m: float | None = None,
) -> GelCalibration:
    """Fit a calibration by averaging marker positions over images of the unloaded gel.

    `rest_images` come from the driver's `read_raw`. `marker_pitch_m`, the smaller marker spacing,
    sets the scale; the default is the scale of a GelSight Mini.
    """
    if not len(rest_images):
        raise CalibrationError("There is no image of the gel at rest. Record for longer.")
    if marker_pitch_m is not None and not 0 < marker_pitch_m < 0.02:
        raise CalibrationError(
            f"The marker pitch is {marker_pitch_m} m. Give it in metres, such as 0.002."
        )
    tracker = MarkerTracker.from_rest_image(rest_images[0])
    grid = tracker.grid
    displacements_px = np.array(
        [tracker.track_markers(image).displacements_px for image in rest_images]
    )
    if (std_px := displacements_px.std(axis=0).max()) > MAX_REST_STD_PX:
        raise CalibrationError(
            f"A marker's position has a standard deviation of {std_px:.1f} px at rest. "
            "Leave the gel untouched, and calibrate again."
        )
    centres_px = (grid.centres_px + displacements_px.mean(axis=0)).round(3)
    return GelCalibration(
        version=1,
        sensor=sensor,
        date=date,
        m_per_px=marker_pitch_m / grid.pitch_px if marker_pitch_m else MINI_M_PER_PX,
        height_px=rest_images[0].shape[0],
        width_px=rest_images[0].shape[1],
        diameter_px=round(grid.diameter_px, 3),
        pitch_px=round(grid.pitch_px, 3),
        bright_markers=grid.bright_markers,
        markers=np.hstack([grid.indices, centres_px]).tolist(),
    )
