"""Mounting orientation of a tactile sensor, and the position of a skin within its readout."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from separation.core.config import Config
from separation.core.errors import ConfigError
from separation.hardware.signals import Array


class Orientation(Config):
    """Rotation and mirroring from the sensor's native grid (row 0 on top) to the published one."""

    quarter_turns: Literal[0, 1, 2, 3] = 0
    """Number of anticlockwise 90° rotations."""
    mirror: bool = False
    """Whether to swap left and right, after the rotation."""

    def get_sensor_shape(self, rows: int, cols: int) -> tuple[int, int]:
        """Return the native shape of a grid whose published shape is (rows, cols)."""
        return (cols, rows) if self.quarter_turns % 2 else (rows, cols)

    def transform_grid(self, grid: Array) -> Array:
        """Rotate and mirror the first two axes of `grid`."""
        rotated = np.rot90(grid, self.quarter_turns)
        return rotated[:, ::-1] if self.mirror else rotated

    def get_vector_transform(self) -> Array:
        """Return M (2, 2) such that `vectors @ M` maps native (right, down) to published axes."""
        rotated = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), self.quarter_turns)
        return rotated * (-1 if self.mirror else 1, 1)


class Patch(Orientation):
    """The rectangle of a readout board's cells that a skin uses, indexed from 0 before rotation."""

    first_row: NonNegativeInt = 0
    first_col: NonNegativeInt = 0

    def get_cell_indices(self, readout_shape: tuple[int, ...], rows: int, cols: int) -> Array:
        """Return each taxel's index (rows, cols) into a flattened frame of the readout board."""
        height, width = self.get_sensor_shape(rows, cols)
        bottom, right = self.first_row + height, self.first_col + width
        if bottom > readout_shape[0] or right > readout_shape[1]:
            raise ConfigError(
                f"skin.driver.patch takes rows {self.first_row} to {bottom - 1} and columns "
                f"{self.first_col} to {right - 1}, but the readout has {readout_shape[0]} x "
                f"{readout_shape[1]} cells. Correct first_row and first_col, which count from 0."
            )
        indices = np.arange(readout_shape[0] * readout_shape[1]).reshape(readout_shape)
        return self.transform_grid(indices[self.first_row : bottom, self.first_col : right])
