"""Reading of frames from a video or image file."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from separation.core.errors import ConfigError
from separation.hardware.signals import Array
from separation.hardware.tactile import IMAGE_SUFFIXES

_STILL_SUFFIXES = (*IMAGE_SUFFIXES, ".tif", ".tiff", ".pgm", ".ppm")
DEFAULT_RATE_HZ = 25.0
"""Frame rate assumed for a file that has none; that of a GelSight Mini."""


def open_video(path: Path) -> cv2.VideoCapture:
    if not path.is_file():
        raise ConfigError(f"There is no file {path}. Give the path of a video or an image.")
    # Use an absolute path, so that FFmpeg does not parse a name with a colon as a URL.
    return cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)


def read_frame_period_s(path: Path) -> float:
    capture = open_video(path)
    rate_hz = capture.get(cv2.CAP_PROP_FPS)
    capture.release()
    return 1 / (rate_hz if 1 <= rate_hz <= 1000 else DEFAULT_RATE_HZ)


def _convert_to_uint8(image: Array) -> Array:
    """Scale by the range in use, since cameras store 10-bit or 12-bit counts in 16-bit files."""
    if image.dtype == np.uint8:
        return image
    # Use a percentile, so that a few hot pixels do not set the scale.
    peak = float(np.percentile(image, 99.9))
    if image.dtype.kind != "f":
        peak = 2 ** max(int(peak).bit_length(), 8) - 1
    return cv2.convertScaleAbs(image, alpha=255 / (peak or 1))


def read_images(path: Path) -> Iterator[Array]:
    """Yield each frame of the file as 8-bit BGR. Raises ConfigError if none can be decoded."""
    # Use imread for still images, since FFmpeg treats %d in a name as a sequence pattern.
    if path.suffix.lower() in _STILL_SUFFIXES and path.is_file():
        still = cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if still is not None:
            yield _convert_to_uint8(still)
            return
    capture = open_video(path)
    try:
        ok, image = capture.read()
        if not ok:
            raise ConfigError(
                f"{path} contains no image that can be decoded. Give a video such as AVI or MP4, "
                "or a PNG or JPEG image."
            )
        while ok:
            yield image
            ok, image = capture.read()
    finally:
        capture.release()
