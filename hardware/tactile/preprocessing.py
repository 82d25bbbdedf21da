"""Decoding, cropping and downscaling of camera images for the marker tracker."""

import math
import struct
from io import BytesIO

import cv2
import numpy as np
from PIL.Image import DecompressionBombError
from PIL.JpegImagePlugin import JpegImageFile

from separation.hardware.signals import Array

WORKING_WIDTH_PX = 320
MAX_PIXELS = 4096 * 4096
_REDUCTIONS = (1, 2, 4)
_MIN_WIDTH_PX = 280
"""Smallest cropped width at which decoding a JPEG at 1/8 scale loses no marker accuracy."""


def preprocess_image(image: Array, crop: float) -> Array:
    """Remove the fraction `crop` from each edge, and downscale to at most WORKING_WIDTH_PX."""
    return _downscale_image(
        image[_get_crop_slice(image.shape[0], crop), _get_crop_slice(image.shape[1], crop)]
    )


def decode_preprocessed_image(jpeg: bytes, crop: float) -> Array | None:
    """Return a JPEG as a preprocessed grey image, or None if it is truncated or too large.

    For speed, a large JPEG is decoded at reduced scale, and only down to the crop's lower edge.
    Pillow is used because OpenCV prints a warning for each JPEG with extraneous bytes.
    """
    try:
        width, height = JpegImageFile(BytesIO(jpeg)).size
        if width * height > MAX_PIXELS:
            return None
        reduction = max(n for n in _REDUCTIONS if n == 1 or 2 * n * WORKING_WIDTH_PX <= width)
        rows, cols = (
            _get_crop_slice(math.ceil(side / reduction), crop) for side in (height, width)
        )
        if reduction == 4 and cols.stop - cols.start >= 2 * _MIN_WIDTH_PX:
            return _resample_half_size(
                _decode_top_rows(jpeg, (width, height), 8, rows.stop // 2 + 1), rows, cols
            )
        return _downscale_image(
            _decode_top_rows(jpeg, (width, height), reduction, rows.stop)[rows, cols]
        )
    except (OSError, SyntaxError, DecompressionBombError):  # SyntaxError: a damaged header.
        return None


def _decode_top_rows(jpeg: bytes, size_px: tuple[int, int], reduction: int, rows: int) -> Array:
    """Decode the first `rows` rows of a JPEG in grey, at the scale 1 / `reduction`."""
    width, height = size_px
    decoded_height = min(rows * reduction, height)
    # Patch the height in the JPEG frame header, so that the decoder stops early.
    header, patched_header = (
        struct.pack(">BHH", 8, value, width) for value in (height, decoded_height)
    )
    image = JpegImageFile(BytesIO(jpeg.replace(header, patched_header, 1)))
    image.draft("L", (width // reduction, max(decoded_height // reduction, 1)))
    image.decodermaxblock = len(jpeg)
    if image.mode != "L":
        raise OSError("CMYK JPEGs are not supported")
    return np.asarray(image)


def _resample_half_size(half: Array, rows: slice, cols: slice) -> Array:
    """Crop and resize `half`. The slices `rows` and `cols` index an image of twice its size."""
    size = _compute_working_size(cols.stop - cols.start, rows.stop - rows.start)
    to_half = np.zeros((2, 3))
    for axis, crop_slice in enumerate((cols, rows)):
        step = to_half[axis, axis] = (crop_slice.stop - crop_slice.start) / size[axis] / 2
        to_half[axis, 2] = (crop_slice.start + step - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(half, to_half, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _compute_working_size(width: int, height: int) -> tuple[int, int]:
    return WORKING_WIDTH_PX, max(round(height * WORKING_WIDTH_PX / width), 1)


def _get_crop_slice(side_px: int, crop: float) -> slice:
    return slice(margin_px := round(crop * side_px), side_px - margin_px)


def _downscale_image(image: Array) -> Array:
    height, width = image.shape[:2]
    if width <= WORKING_WIDTH_PX:
        return image
    # Use INTER_LINEAR down to half scale: it skips no pixel, at five times INTER_AREA's speed.
    method = cv2.INTER_LINEAR if width <= 2 * WORKING_WIDTH_PX else cv2.INTER_AREA
    return cv2.resize(image, _compute_working_size(width, height), interpolation=method)
