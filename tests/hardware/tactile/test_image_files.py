"""Gel images of any polarity and bit depth give the same markers."""

import datetime

import cv2
import numpy as np
import pytest

from separation.hardware.tactile.gel_calibration import GelCalibration, fit_gel
from separation.hardware.tactile.marker_grid import NoGridError, find_grid
from separation.hardware.tactile.video import read_images
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres

REST_PX = compute_grid_centres(6, 7, 30)


def add_hot_pixel(image):
    counts = image.astype(np.uint16) * 16
    counts[0, 0] = 65535
    return counts


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("bright.png", lambda image: 255 - image),
        ("10-bit.png", lambda image: image.astype(np.uint16) * 4),
        ("12-bit.png", lambda image: image.astype(np.uint16) * 16),
        ("16-bit.png", lambda image: image.astype(np.uint16) * 257),
        ("hot-pixel.png", add_hot_pixel),
        ("12-bit-bright.TIFF", lambda image: (255 - image).astype(np.uint16) * 16),
        ("float.tif", lambda image: image.astype(np.float32) / 255),
        ("alpha.png", lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)),
    ],
)
def test_image_file_gives_true_marker_centres(tmp_path, name, convert):
    assert cv2.imwrite(str(tmp_path / name), convert(MarkerRenderer().render(REST_PX)))
    (image,) = read_images(tmp_path / name)
    grid = find_grid(image)
    assert (image.dtype, grid.shape) == (np.uint8, (6, 7))
    np.testing.assert_allclose(grid.centres_px, REST_PX, atol=0.5)


def test_saved_calibration_bright_markers_are_tracked_after_jump(tmp_path):
    renderer, path = MarkerRenderer(), tmp_path / "gel.yaml"
    fit_gel([255 - renderer.render(REST_PX)], sensor="A", date=datetime.date(2027, 1, 4)).save(path)
    tracker = GelCalibration.load_for_sensor(path, "A").create_tracker()
    for shift_px in ((3, -2), (25, 0)):
        tracked = tracker.track_markers(255 - renderer.render(np.add(REST_PX, shift_px)))
        assert tracked.detected.all()
        assert abs(tracked.displacements_px - shift_px).max() < 0.5


def test_frame_of_unscaled_12_bit_video_is_rejected():
    with pytest.raises(NoGridError, match=r"brightest pixel is \d+ of 255"):
        find_grid(MarkerRenderer().render(REST_PX) // 16)
