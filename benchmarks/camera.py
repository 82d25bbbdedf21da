"""Time the conversion of a GelSight Mini's full 3280 x 2464 JPEG to a shear field.

The frames of tracker.py's video are upscaled to the camera's size, with sensor noise added. The
vendor's method decodes the full colour image, crops it, scales it and runs Lucas-Kanade.
"""

import datetime
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from comparing import Row, measure_cpu_ms_per_item
from tracker import Step, create_lucas_kanade_step, load_images

from separation.hardware.drivers.gelsight import MINI_CROP
from separation.hardware.signals import Array
from separation.hardware.tactile.gel_calibration import ShearField, fit_gel
from separation.hardware.tactile.image_sources import MINI_SIZE_PX
from separation.hardware.tactile.layout import Orientation
from separation.hardware.tactile.preprocessing import decode_preprocessed_image

FRAMES, ROUNDS = 12, 5
NOISE_LEVELS = (0, 2, 4)
"""Standard deviations in grey levels. Noise enlarges a JPEG, which slows down any decoder."""


def encode_camera_frame(image: Array, noise: int) -> Array:
    y, x = (round(side * MINI_CROP / (1 - 2 * MINI_CROP)) for side in image.shape[:2])
    full_image = cv2.resize(
        cv2.copyMakeBorder(image, y, y, x, x, cv2.BORDER_REPLICATE), MINI_SIZE_PX
    )
    noise_image = cv2.randn(np.zeros(full_image.shape[:2], np.int8), 0, noise)
    noisy = cv2.add(full_image, cv2.merge([noise_image] * 3), dtype=cv2.CV_8U)
    return cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]


def create_tracker_step(first_jpeg: Array) -> Step:
    def decode_image(jpeg: Array) -> Array:
        return decode_preprocessed_image(jpeg.tobytes(), MINI_CROP)

    calibration = fit_gel(
        [decode_image(first_jpeg)], sensor="benchmark", date=datetime.date.today()
    )
    field = ShearField(calibration, Orientation(quarter_turns=1), 8, 6)
    return lambda jpeg: field.measure_shear(decode_image(jpeg))[0]


def create_vendor_step(first_jpeg: Array) -> Step:
    def decode_image(jpeg: Array) -> Array:
        full_image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
        top, left = (int(MINI_CROP * side) for side in full_image.shape[:2])
        return cv2.resize(full_image[top:-top, left:-left], (320, 240))

    track_markers = create_lucas_kanade_step(decode_image(first_jpeg))
    return lambda jpeg: track_markers(decode_image(jpeg))


def measure_rows() -> Iterator[Row]:
    cv2.setNumThreads(1)
    _, images = load_images()
    for noise in NOISE_LEVELS:
        first_jpeg, *jpegs = (
            encode_camera_frame(p, noise) for p in [images[0], *images[50 : 50 + FRAMES]]
        )
        methods = {
            "ours": partial(create_tracker_step, first_jpeg),
            "vendor": partial(create_vendor_step, first_jpeg),
        }
        times_ms = measure_cpu_ms_per_item(methods, jpegs, ROUNDS)
        yield Row(
            f"A Mini's JPEG of {first_jpeg.size // 1000:,} kB (noise {noise}) to a shear field",
            f"{times_ms['ours']:.1f} ms",
            f"{times_ms['vendor']:.1f} ms, the vendor's method",
            [times_ms["vendor"] / times_ms["ours"]],
            min_ratio=2,
        )
