"""Frame-to-frame tracking of a gel's markers.

Each position is a blob centroid in the current image. Earlier images are used only for data
association, so errors do not accumulate.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from separation.hardware.signals import Array
from separation.hardware.tactile.blob_meter import BlobMeter
from separation.hardware.tactile.marker_grid import (
    MarkerGrid,
    NoGridError,
    find_dark_grid,
    find_grid,
    to_grey,
)

OUTLIER_PITCHES = 0.45
"""Deviation from the neighbours' displacement, in marker pitches, that marks a mismatched blob."""
REDETECTION_INTERVAL_FRAMES = 25
"""Frames between full-image grid detections while two or more markers are undetected."""


@dataclass(frozen=True)
class TrackingResult:
    displacements_px: Array
    """(markers, 2) x and y from rest; interpolated from neighbours for an undetected marker."""
    detected: Array
    """(markers,) mask of the markers that were detected in this image."""


class MarkerTracker:
    """Tracks the markers of `grid` in images of `shape` (height, width)."""

    def __init__(self, grid: MarkerGrid, shape: tuple[int, ...]) -> None:
        self.grid = grid
        self._meter = BlobMeter(grid, shape)
        self._neighbour_weights = grid.compute_neighbour_weights(grid.indices)
        self._mean_weights = self._neighbour_weights / self._neighbour_weights.sum(
            axis=1, keepdims=True
        )
        grid_distances = abs(grid.indices - grid.indices[:, None]).max(axis=2)
        self._pairs = np.array(np.nonzero(np.triu(grid_distances == 1)))
        self._outlier_px = OUTLIER_PITCHES * grid.pitch_px
        self._previous = TrackingResult(
            np.zeros_like(grid.centres_px), np.ones(len(grid.indices), bool)
        )
        self._previous_missing_count = self._frames_with_loss = 0

    @classmethod
    def from_rest_image(cls, image: Array) -> "MarkerTracker":
        """Create a tracker whose reference positions are the markers of an unloaded gel's image."""
        grid = find_grid(image)
        grey = to_grey(image, grid.bright_markers)
        meter = BlobMeter(grid, grey.shape)
        meter.load_image(grey)
        centres_px, is_valid = meter.measure_centres(grid.centres_px)
        centres_px = np.where(is_valid[:, None], centres_px, grid.centres_px)
        return cls(replace(grid, centres_px=centres_px), grey.shape)

    def track_markers(self, image: Array) -> TrackingResult:
        """Return the marker displacements in the next grey or BGR image of the sequence."""
        grey = to_grey(image, self.grid.bright_markers)
        self._meter.load_image(grey)
        result = self._measure_displacements(self._previous.displacements_px)
        missing_count = self._count_missing(result)
        several_lost = len(result.detected) - np.count_nonzero(result.detected) > 1
        self._frames_with_loss = self._frames_with_loss + 1 if several_lost else 0
        # After a jump of over half a pitch, or an occlusion, markers match their neighbours' blobs
        # and one row or column has no match. Detect the grid again in that case.
        has_jumped = missing_count > 1 and abs(missing_count - self._previous_missing_count) > 1
        if has_jumped or self._frames_with_loss >= REDETECTION_INTERVAL_FRAMES:
            self._frames_with_loss = 0
            if (predicted_px := self._redetect_grid(grey)) is not None:
                retry = self._measure_displacements(predicted_px)
                if (retry.detected.sum(), -self._count_missing(retry)) > (
                    result.detected.sum(),
                    -missing_count,
                ):
                    result, missing_count = retry, self._count_missing(retry)
        self._previous, self._previous_missing_count = result, missing_count
        return result

    def _count_missing(self, result: TrackingResult) -> int:
        """Count the undetected markers whose predicted position is inside the image."""
        if result.detected.all():
            return 0
        is_inside = self._meter.is_inside_image(self.grid.centres_px + result.displacements_px, 2)
        return int(np.count_nonzero(is_inside > result.detected))

    def _measure_displacements(self, predicted_px: Array) -> TrackingResult:
        centres_px, detected = self._meter.measure_centres(self.grid.centres_px + predicted_px)
        moved_px = centres_px - self.grid.centres_px
        if (
            detected.all()
            and abs(moved_px - self._mean_weights @ moved_px).max() < self._outlier_px
        ):
            return TrackingResult(moved_px, detected)
        filled_px = self._interpolate_from_neighbours(moved_px, detected)
        is_outlier = _compute_norms(moved_px - filled_px) > self._outlier_px
        # Reject two markers that match the same blob: they have merged, or one is mismatched.
        gaps_px = _compute_norms(
            centres_px.take(self._pairs[0], 0) - centres_px.take(self._pairs[1], 0)
        )
        for pair in self._pairs.T[gaps_px < 0.5 * self.grid.diameter_px]:
            is_outlier[pair] |= detected[pair].all()
        if (is_outlier & detected).any():
            detected &= ~is_outlier
            filled_px = self._interpolate_from_neighbours(moved_px, detected)
        if not detected.any():
            return TrackingResult(predicted_px, detected)
        return TrackingResult(np.where(detected[:, None], moved_px, filled_px), detected)

    def _interpolate_from_neighbours(self, moved_px: Array, detected: Array) -> Array:
        weights = detected[:, None].astype(float)
        return (
            self._neighbour_weights
            @ (moved_px * weights)
            / (self._neighbour_weights @ weights + 1e-30)
        )

    def _redetect_grid(self, grey: Array) -> Array | None:
        """Detect the grid again; return the displacements of its best match to the rest grid."""
        try:
            new_grid = find_dark_grid(grey)
        except NoGridError:
            return None
        rest, pitch_px = self.grid, self.grid.pitch_px
        blob_at = {(row, col): blob for blob, (row, col) in enumerate(new_grid.indices.tolist())}
        candidates = []
        for rows, cols in product(range(-2, 3), repeat=2):
            blobs = np.array(
                [blob_at.get((r - rows, c - cols), -1) for r, c in rest.indices.tolist()]
            )
            matched = blobs >= 0
            if 2 * matched.sum() < len(blobs):
                continue
            moved_px = new_grid.centres_px[blobs] - rest.centres_px
            moved_px[~matched] = self._interpolate_from_neighbours(moved_px, matched)[~matched]
            mean_px = moved_px.mean(axis=0)
            unmatched_px = np.delete(new_grid.centres_px, blobs[matched], axis=0)
            unexplained = (
                self._meter.is_inside_image((rest.centres_px + moved_px)[~matched]).sum()
                + self._meter.is_inside_image(unmatched_px - mean_px, 2).sum()
            )
            # A grid that fills the image matches at several offsets. Prefer zero displacement, so
            # that a mismatch ends when the gel is unloaded, and otherwise the smallest change.
            is_at_rest = abs(moved_px).mean() < 0.05 * pitch_px
            change_px = np.hypot(*(mean_px - self._previous.displacements_px.mean(axis=0)))
            candidates.append((unexplained + change_px / pitch_px - 1.5 * is_at_rest, moved_px))
        return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _compute_norms(vectors: Array) -> Array:
    return abs(vectors.view(complex)[:, 0])
