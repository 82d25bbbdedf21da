"""Vectorised sub-pixel measurement of dark marker centroids on small image patches."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from separation.core.errors import DeviceError
from separation.hardware.signals import Array
from separation.hardware.tactile.marker_grid import MIN_DARKNESS, MarkerGrid

SEARCH_PITCHES = 0.42
"""Search radius in marker pitches; under 0.5, so that it excludes neighbouring markers."""
THRESHOLD_FRACTION = 0.6
"""Intensity at a marker's edge, between that of its centre (0) and its background (1)."""


class BlobMeter:
    """Measures the centroid of the dark blob near each of many predicted positions."""

    def __init__(self, grid: MarkerGrid, shape: tuple[int, ...]) -> None:
        height, width = self._shape = shape
        self._step = max(1, round(grid.diameter_px / 4))
        self._blur_size = (round(0.7 * grid.diameter_px / self._step) | 1,) * 2
        self._search_radius = max(1, int(SEARCH_PITCHES * grid.pitch_px / self._step))
        radius = round(min(0.5 * grid.diameter_px + 1 + self._step, 0.5 * grid.pitch_px))
        self._max_xy_px = np.array([width - 1, height - 1], float)
        self._margin_px = 0.4 * grid.diameter_px

        # Pad the buffers, so that one indexing operation extracts all patches, even at the border.
        self._coarse_size = (width // self._step, height // self._step)
        side = 2 * self._search_radius + 1
        coarse = np.full([n + side for n in self._coarse_size[::-1]], 255, np.uint8)
        self._coarse = coarse[
            self._search_radius : -self._search_radius - 1,
            self._search_radius : -self._search_radius - 1,
        ]
        self._search_windows = sliding_window_view(coarse, (side, side))
        self._search_offsets = (
            np.argwhere(np.ones((side, side)))[:, ::-1].copy() - self._search_radius
        )
        self._radius, side = radius, 2 * radius + 1
        self._padded = np.zeros((height + 2 * radius, width + 2 * radius), np.uint8)
        self._patches = sliding_window_view(self._padded, (side, side))

        y, x = (np.argwhere(np.ones((side, side))) - radius).T
        distance = np.hypot(x, y)
        rim, core = distance > radius, distance <= 0.2 * grid.diameter_px
        rim_mean, core_mean = rim / rim.sum(), core / core.sum()
        slopes = [THRESHOLD_FRACTION * rim * axis / (rim * axis**2).sum() for axis in (x, y)]
        level = THRESHOLD_FRACTION * rim_mean + (1 - THRESHOLD_FRACTION) * core_mean
        contrast = rim_mean - core_mean
        excess = contrast - MIN_DARKNESS * rim_mean
        self._levels = np.stack([level, *slopes, contrast, excess], 1).astype(np.float32)
        self._plane = np.stack([np.ones_like(x), x, y]).astype(np.float32)
        moments = np.stack([np.ones_like(x), x, y, x * x + y * y], 1)
        self._moments = (moments * (distance <= radius + 0.5)[:, None]).astype(np.float32)
        self._max_spread = 2.0 * grid.diameter_px**2 / 8  # Twice a disc's second moment, d²/8.
        self._min_area = 0.06 * grid.diameter_px**2

    def load_image(self, grey: Array) -> None:
        """Copy a greyscale image into the buffers that `measure_centres` reads."""
        if grey.shape != self._shape:
            raise DeviceError(
                f"The image is {grey.shape[1]} x {grey.shape[0]}, but the gel at rest was "
                f"{self._shape[1]} x {self._shape[0]}. Keep the size, or calibrate again."
            )
        width, height = self._coarse_size
        cropped = grey[: height * self._step, : width * self._step]
        downsampled = cv2.resize(cropped, self._coarse_size, interpolation=cv2.INTER_LINEAR)
        self._coarse[:] = cv2.blur(downsampled, self._blur_size)
        pad = self._radius
        cv2.copyMakeBorder(grey, pad, pad, pad, pad, cv2.BORDER_REPLICATE, self._padded)

    def measure_centres(self, predicted_px: Array) -> tuple[Array, Array]:
        """Return blob centroids (n, 2) in px, and a mask (n,) of those that are one full marker."""
        count = len(predicted_px)
        cells = (np.minimum(np.maximum(predicted_px, 0), self._max_xy_px) / self._step).astype(
            np.intp
        )
        darkest = self._search_windows[cells[:, 1], cells[:, 0]].reshape(count, -1).argmin(axis=1)
        origin = (cells + self._search_offsets.take(darkest, 0)) * self._step + self._step // 2
        np.minimum(np.maximum(origin, 0), self._max_xy_px, out=origin, casting="unsafe")
        patches = self._patches[origin[:, 1], origin[:, 0]].reshape(count, -1).astype(np.float32)
        levels = patches @ self._levels
        contrast, excess = levels[:, 3], levels[:, 4]
        # Weight pixels by their depth below a fitted threshold plane, to cancel uneven lighting.
        np.subtract(levels[:, :3] @ self._plane, patches, out=patches)
        cv2.threshold(patches, 0, 0, cv2.THRESH_TOZERO, patches)
        moments = patches @ self._moments
        mass = moments[:, 0]
        means = moments[:, 1:] / (mass[:, None] + 1e-6)
        centres = origin + means[:, :2]
        spread = means[:, 2] - means[:, 0] ** 2 - means[:, 1] ** 2
        is_valid = (excess > 1) & (spread < self._max_spread)
        is_valid &= mass > THRESHOLD_FRACTION * self._min_area * contrast
        return centres, is_valid & self.is_inside_image(centres)

    def is_inside_image(self, points_px: Array, margin_factor: float = 1.0) -> Array:
        """Return a mask (n,) of the points (n, 2) at which a marker clears the image border."""
        edge_distance_px = np.minimum(points_px, self._max_xy_px - points_px)
        return (
            np.minimum(edge_distance_px[:, 0], edge_distance_px[:, 1])
            > margin_factor * self._margin_px
        )
