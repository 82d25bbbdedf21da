"""Renders synthetic GelSight images: dark markers on an unevenly lit, noisy background."""

import cv2
import numpy as np

from separation.hardware.signals import Array

SIZE_PX = (320, 240)
"""Width and height, as for a GelSight Mini after the vendor's scaling."""
_NOISE_OFFSET_COUNT = 4096


def compute_grid_centres(
    rows: int, cols: int, pitch_px: float | tuple[float, float], size_px: tuple[int, int] = SIZE_PX
) -> Array:
    """Return the pixel coordinates (rows * cols, 2) as (x, y) of a centred grid, row-major."""
    grid_indices = np.argwhere(np.ones((rows, cols)))[:, ::-1]
    return (grid_indices - grid_indices.mean(axis=0)) * pitch_px + (np.array(size_px) - 1) / 2


class MarkerRenderer:
    """Renders marker images. The defaults match a GelSight Mini's marker size and lighting."""

    def __init__(
        self,
        size_px: tuple[int, int] = SIZE_PX,
        diameter_px: float = 11.0,
        brightness: float = 1.0,
        noise: float = 1.5,
    ) -> None:
        width, height = size_px
        y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
        hotspot = np.exp(-2 * x**2 - 4 * y**2)
        blue, green, red = 95 - 30 * y + 60 * hotspot, 80 + 25 * hotspot, 50 + 25 * y + 70 * hotspot
        light = brightness * np.stack([blue, green, red], axis=2) * (1 - 0.2 * x**2)[..., None]
        self._background = light.clip(0, 255).astype(np.uint8)
        self._radius_px = diameter_px / 2
        self._random = np.random.default_rng(0)
        # Each image takes this buffer at a random offset, which is faster than new noise.
        noise_values = self._random.normal(0, noise, width * height + _NOISE_OFFSET_COUNT)
        self._noise = np.rint(noise_values).astype(np.int8).repeat(3)

    def render(self, centres_px: Array) -> Array:
        """Return a uint8 BGR image (height, width, 3) with markers at `centres_px` (markers, 2).

        The centres are (x, y), and are rendered with sub-pixel accuracy.
        """
        height, width = self._background.shape[:2]
        half_size_px = int(self._radius_px) + 2
        pad, side = 2 * half_size_px, 2 * half_size_px + 1
        upper_px = np.array([width, height]) + half_size_px - 1
        centres_px = centres_px[
            ((centres_px > -half_size_px) & (centres_px < upper_px)).all(axis=1)
        ]
        rounded_px = np.rint(centres_px).astype(int)
        offsets = (
            np.arange(-half_size_px, half_size_px + 1) - (centres_px - rounded_px)[..., None]
        ).astype("f4")
        distance = np.sqrt(offsets[:, 0, None, :] ** 2 + offsets[:, 1, :, None] ** 2)
        coverage = ((self._radius_px - distance) / 2 + 0.5).clip(0, 1)
        marker_patches = (255.5 - 185 * coverage).astype(np.uint8)
        attenuation = np.full((height + 2 * pad, width + 2 * pad), 255, np.uint8)
        for (x, y), marker_patch in zip(
            (rounded_px + half_size_px).tolist(), marker_patches, strict=True
        ):
            region = attenuation[y : y + side, x : x + side]
            np.minimum(region, marker_patch, out=region)
        attenuation_bgr = cv2.cvtColor(attenuation[pad:-pad, pad:-pad], cv2.COLOR_GRAY2BGR)
        image = cv2.multiply(self._background, attenuation_bgr, scale=1 / 255)
        start = 3 * self._random.integers(_NOISE_OFFSET_COUNT)
        noise_values = self._noise[start : start + image.size].reshape(image.shape)
        return cv2.add(image, noise_values, dtype=cv2.CV_8U)
