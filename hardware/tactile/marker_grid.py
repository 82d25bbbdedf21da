"""Detection of a gel's markers in one image, and assignment of their grid rows and columns."""

from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np

from separation.core.errors import DeviceError
from separation.hardware.signals import Array

MIN_SIDE = 3
MAX_MARKERS = 1000
MIN_DARKNESS = 0.15
"""Minimum contrast of a marker, as a fraction of the background intensity."""
MIN_PEAK_LEVEL = 20
"""Minimum peak intensity of an 8-bit image. In a darker one, quantisation hides markers."""
NEIGHBOURS = ((0, 1), (0, -1), (1, 0), (-1, 0))


class NoGridError(DeviceError):
    """No marker grid was detected in the image."""

    def __init__(self, remedy: str = "Check that it comes from a lit gel that has markers") -> None:
        super().__init__(
            f"The image shows no grid of dark or bright markers ({MIN_SIDE} x {MIN_SIDE} up to "
            f"{MAX_MARKERS}). {remedy}."
        )


@dataclass(frozen=True)
class MarkerGrid:
    """The fully visible markers of one image. A grid position may have no marker."""

    centres_px: Array
    """(markers, 2) x to the right and y down."""
    indices: Array
    """(markers, 2) row and column, from 0 at the top left."""
    diameter_px: float
    pitch_px: float
    """The smaller of the spacings along rows and along columns."""
    bright_markers: bool = False
    """Whether the markers are brighter than the gel, so that each image must be inverted."""

    @property
    def shape(self) -> tuple[int, int]:
        rows, cols = self.indices.max(axis=0) + 1
        return int(rows), int(cols)

    def compute_neighbour_weights(self, indices: Array) -> Array:
        """Return (n, markers) weights for grid `indices` (n, 2): distance⁻⁶, or 0 at distance 0."""
        squared = ((indices[:, None] - self.indices) ** 2).sum(axis=2)
        return np.where(squared > 0, 1.0 / np.maximum(squared, 1.0) ** 3, 0.0)

    def compute_resampling_weights(self, rows: int, cols: int, spacing_px: float) -> Array:
        """Return the (rows * cols, markers) bilinear weights of a field centred on the grid.

        Samples outside the grid take the values of the outermost markers.
        """
        filled = self.compute_neighbour_weights(np.argwhere(np.ones(self.shape)))
        filled[np.ravel_multi_index(tuple(self.indices.T), self.shape)] = np.eye(len(self.indices))
        filled /= filled.sum(axis=1, keepdims=True)
        affine = np.column_stack([self.indices, np.ones(len(self.indices))])
        steps_px = np.linalg.lstsq(affine, self.centres_px, rcond=None)[0][:2]
        weights = []
        for marker_count, sample_count, step_px in zip(
            self.shape, (rows, cols), steps_px, strict=True
        ):
            offsets = (
                (np.arange(sample_count) - (sample_count - 1) / 2) * spacing_px / np.hypot(*step_px)
            )
            coordinates = np.clip(offsets + (marker_count - 1) / 2, 0, marker_count - 1)
            weights.append(np.maximum(0, 1 - abs(coordinates[:, None] - np.arange(marker_count))))
        return np.kron(*weights) @ filled


def to_grey(image: Array, invert: bool = False) -> Array:
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return cv2.bitwise_not(grey) if invert else grey


def find_grid(image: Array) -> MarkerGrid:
    """Find the marker grid in a grey or BGR image, excluding dirt and partly visible markers."""
    grey = to_grey(image)
    if grey.max() < MIN_PEAK_LEVEL:
        raise NoGridError(
            f"Its brightest pixel is {grey.max()} of 255. Check the gel's light, and scale a "
            "video of 10-bit or 12-bit counts to its full range"
        )
    try:
        return find_dark_grid(grey)
    except NoGridError:
        return replace(find_dark_grid(to_grey(grey, invert=True)), bright_markers=True)


def find_dark_grid(grey: Array) -> MarkerGrid:
    """Find a grid of markers that are darker than the gel. Raises NoGridError if there is none."""
    centres_px, diameter_px = _find_dark_blobs(grey)
    points = centres_px @ np.array([1, 1j])
    column_step, row_step = _estimate_grid_steps(points)
    blob_by_index = _assign_grid_indices(points, column_step, row_step)
    indices, blobs = np.array(list(blob_by_index)), np.array(list(blob_by_index.values()))
    for axis in (0, 1):
        # Drop sparse outer rows and columns: they are dirt, or cross the image border obliquely.
        lines, counts = np.unique(indices[:, axis], return_counts=True)
        full = lines[2 * counts > counts.max()]
        keep = (full[0] <= indices[:, axis]) & (indices[:, axis] <= full[-1])
        indices, blobs = indices[keep], blobs[keep]
    order = np.lexsort(indices.T[::-1])
    grid = MarkerGrid(
        centres_px[blobs[order]],
        indices[order] - indices.min(axis=0),
        diameter_px,
        float(min(abs(column_step), abs(row_step))),
    )
    rows, cols = grid.shape
    if min(rows, cols) < MIN_SIDE or len(blobs) < max(0.7 * rows * cols, 0.5 * len(points)):
        raise NoGridError
    return grid


def _find_dark_blobs(grey: Array) -> tuple[Array, float]:
    """Return the centroids (n, 2) and the median diameter of marker-like dark blobs, in px."""
    height, width = grey.shape
    smooth = cv2.blur(grey, (3, 3))
    side = min(height, width) // 7 | 1
    # Morphological closing estimates the background. Dividing by it cancels uneven lighting.
    background = cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    darkness = cv2.divide(cv2.subtract(background, smooth), background, scale=255)
    level, _ = cv2.threshold(darkness, 0, 1, cv2.THRESH_OTSU)
    _, mask = cv2.threshold(darkness, max(level, 255 * MIN_DARKNESS), 1, cv2.THRESH_BINARY)
    _, _, stats, centres = cv2.connectedComponentsWithStats(mask)
    left, top, box_width, box_height, area = stats[1:].T
    is_marker = (left > 0) & (top > 0) & (left + box_width < width) & (top + box_height < height)
    is_marker &= (area >= 7) & (
        np.maximum(box_width, box_height) < 3 * np.minimum(box_width, box_height)
    )
    if is_marker.sum() < MIN_SIDE**2:
        raise NoGridError
    # Use a percentile above the median, since many blobs may be small specks of dirt.
    typical_area = np.percentile(area[is_marker], 70)
    is_marker &= (0.35 * typical_area < area) & (area < 1.8 * typical_area)
    if not MIN_SIDE**2 <= is_marker.sum() <= MAX_MARKERS:
        raise NoGridError
    return centres[1:][is_marker], float(2 * np.sqrt(np.median(area[is_marker]) / np.pi))


def _estimate_grid_steps(points: Array) -> tuple[complex, complex]:
    """Return the median offsets to the next column and to the next row, as x + iy in px."""
    offsets = points - points[:, None]
    steps = []
    for direction in (1, 1j):
        rotated = offsets / direction
        distance = np.where(abs(rotated.imag) < 0.5 * rotated.real, abs(offsets), np.inf)
        nearest = offsets[np.arange(len(points)), distance.argmin(axis=1)]
        nearest = nearest[np.isfinite(distance.min(axis=1))]
        if not len(nearest):
            raise NoGridError
        steps.append(complex(np.median(nearest.real), np.median(nearest.imag)))
    return steps[0], steps[1]


def _assign_grid_indices(
    points: Array, column_step: complex, row_step: complex
) -> dict[tuple[int, int], int]:
    """Map (row, column) to blob index by breadth-first search, which tolerates a distorted grid."""
    tolerance_px = 0.35 * min(abs(column_step), abs(row_step))
    steps = np.array([rows * row_step + cols * column_step for rows, cols in NEIGHBOURS])
    distances_px = np.stack([abs(points - (points + step)[:, None]) for step in steps], axis=1)
    nearest_px = distances_px.min(axis=2)
    links = np.where(nearest_px < tolerance_px, distances_px.argmin(axis=2), -1).tolist()
    start = int(nearest_px.sum(axis=1).argmin())
    blob_by_index, used, queue = {(0, 0): start}, {start}, deque([(0, 0)])
    while queue:
        row, col = queue.popleft()
        for (rows, cols), blob in zip(NEIGHBOURS, links[blob_by_index[row, col]], strict=True):
            index = (row + rows, col + cols)
            if blob >= 0 and blob not in used and index not in blob_by_index:
                blob_by_index[index] = blob
                used.add(blob)
                queue.append(index)
    return blob_by_index
