import random

import cv2
import numpy as np
import pytest

from separation.hardware.tactile.preprocessing import decode_preprocessed_image, preprocess_image
from separation.hardware.tactile.tracker import MarkerTracker
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres
from tests.hardware.tactile.test_fuzz import corrupt_bytes

SMALL = MarkerRenderer((457, 343)).render(compute_grid_centres(7, 9, 30, (457, 343)))


def encode_jpeg(size_px, *options):
    return cv2.imencode(".jpg", cv2.resize(SMALL, size_px), options)[1].tobytes()


@pytest.mark.parametrize("crop", [0.15, 0.12])
def test_decode_eighth_scale_gives_same_markers_as_quarter_scale(crop):
    """A calibration that was fitted at 1/4 scale must stay valid at 1/8 scale."""
    jpeg = encode_jpeg((3280, 2464))
    finer = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_4)
    image, finer = decode_preprocessed_image(jpeg, crop), preprocess_image(finer, crop)
    assert image.shape == finer.shape == pytest.approx((240, 320), abs=1)
    tracker = MarkerTracker.from_rest_image(finer)
    assert tracker.grid.pitch_px == pytest.approx(30 * 0.7 / (1 - 2 * crop), abs=0.15)
    tracked = tracker.track_markers(image)
    assert tracked.detected.all()
    assert abs(tracked.displacements_px).max() < 0.1


@pytest.mark.parametrize(
    ("size_px", "reduced", "options"),
    [
        ((3280, 2464), cv2.IMREAD_REDUCED_GRAYSCALE_4, ()),
        ((1283, 961), cv2.IMREAD_REDUCED_GRAYSCALE_2, (cv2.IMWRITE_JPEG_RST_INTERVAL, 7)),
        ((640, 480), cv2.IMREAD_GRAYSCALE, (cv2.IMWRITE_JPEG_PROGRESSIVE, 1)),
    ],
)
@pytest.mark.parametrize("crop", [0.17, 0.3])
def test_decode_stopped_at_crop_changes_no_pixel_and_prints_nothing(
    size_px, reduced, options, crop, capfd
):
    jpeg = encode_jpeg(size_px, *options)
    fully_decoded = cv2.imdecode(np.frombuffer(jpeg, np.uint8), reduced)
    np.testing.assert_array_equal(
        decode_preprocessed_image(jpeg, crop), preprocess_image(fully_decoded, crop)
    )
    assert capfd.readouterr().err == ""


def test_decode_ignores_padding_and_drops_truncated_or_oversized_jpeg():
    jpeg = encode_jpeg((320, 240))
    assert decode_preprocessed_image(jpeg + bytes(100), 0).shape == (240, 320)
    huge = jpeg.replace(bytes([8, 0, 240, 1, 64]), bytes([8, 250, 0, 250, 0]))
    for broken in (jpeg[: len(jpeg) // 2], jpeg[:100], b"", huge):
        assert decode_preprocessed_image(broken, 0) is None


@pytest.mark.filterwarnings("error")
def test_decode_corrupt_jpeg_gives_grey_image_or_none():
    rng, jpeg = random.Random(0), encode_jpeg((48, 32))
    tokens = [b"\x00", b"\x01", b"\xff", b"\xff\xc0", b"\xff\xd9", b"\xff\xe1\x00\x08Exif\x00\x00"]
    images = [
        decode_preprocessed_image(corrupt_bytes(jpeg, rng, tokens), 0.15) for _ in range(2000)
    ]
    kinds = {None if image is None else (image.ndim, image.dtype.name) for image in images}
    assert kinds == {None, (2, "uint8")}
