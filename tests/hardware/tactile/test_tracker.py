import cv2
import numpy as np
import pytest

from separation.core.errors import DeviceError
from separation.hardware.tactile.marker_grid import NoGridError, find_grid
from separation.hardware.tactile.tracker import MarkerTracker
from separation.hardware.tactile.video import read_images
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres
from tests.hardware.tactile.samples import get_sample_path

REST = compute_grid_centres(6, 8, 30)
MIDDLE = 2 * 8 + 3


def compute_gaussian_profile(rest, pitch):
    return np.exp(-(((rest - rest.mean(axis=0)) / (2.5 * pitch)) ** 2).sum(axis=1, keepdims=True))


def create_tracker(rest=REST):
    renderer = MarkerRenderer()
    return renderer, MarkerTracker.from_rest_image(renderer.render(rest))


@pytest.mark.parametrize(
    ("rows", "cols", "size", "pitch", "diameter", "brightness", "turn_deg"),
    [
        (7, 9, (320, 240), 30, 11, 1.0, 0),
        (8, 10, (320, 240), 26, 9, 0.35, 0),
        (8, 6, (240, 320), 32, 12, 1.8, 3),
        (11, 14, (320, 240), 19, 6, 1.0, -2),
        (7, 9, (640, 480), 58, 22, 0.7, 5),
        (7, 9, (161, 123), 15, 5, 1.0, 0),
        (18, 24, (640, 480), 24, 12, 1.0, 0),
        (4, 5, (320, 240), 50, 24, 1.0, 0),
        (7, 9, (1283, 961), 120, 30, 1.0, 0),
    ],
)
def test_tracker_follows_displacement_over_half_pitch(
    rows, cols, size, pitch, diameter, brightness, turn_deg
):
    renderer = MarkerRenderer(size, diameter, brightness)
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), turn_deg, 1)
    rest = compute_grid_centres(rows, cols, pitch, size) @ turn[:, :2].T + turn[:, 2]
    tracker = MarkerTracker.from_rest_image(renderer.render(rest))
    assert tracker.grid.shape == (rows, cols)
    for fraction in (0.25, 0.5, 0.75, 1.0, 0.75, 0.5, 0.25, 0.0):
        expected_px = fraction * compute_gaussian_profile(rest, pitch) * (0.7 * pitch, 0.3 * pitch)
        tracked = tracker.track_markers(renderer.render(rest + expected_px))
        assert tracked.detected.all()
        assert abs(tracked.displacements_px - expected_px).max() < 0.5


def test_find_grid_excludes_dirt_and_partial_markers():
    image = np.tile(np.linspace(60, 220, 320).astype(np.uint8), (240, 1))
    for x, y in np.ndindex(9, 8):
        cv2.circle(image, (35 + 31 * x, 31 * y), 5, 20, cv2.FILLED)
    cv2.circle(image, (112, 108), 1, 20, cv2.FILLED)
    cv2.circle(image, (174, 140), 4, 20, cv2.FILLED)
    grid = find_grid(image)
    assert grid.shape == (7, 9)
    np.testing.assert_allclose(grid.centres_px, grid.indices[:, ::-1] * 31 + (35, 31), atol=0.3)


@pytest.mark.parametrize("kind", ["black", "noise", "scattered", "tiny"])
def test_find_grid_without_markers_raises(kind):
    random = np.random.default_rng(0)
    image = {
        "black": np.zeros((240, 320), np.uint8),
        "noise": random.integers(0, 256, (240, 320), np.uint8),
        "scattered": MarkerRenderer().render(random.uniform(10, 230, (50, 2))),
        "tiny": np.zeros((1, 1), np.uint8),
    }[kind]
    with pytest.raises(NoGridError, match="no grid"):
        find_grid(image)


def test_tracker_occluded_markers_are_interpolated_and_recovered():
    renderer, tracker = create_tracker()
    hidden = [MIDDLE, MIDDLE + 1, MIDDLE + 8]
    for shift in (6.0, 12.0, 18.0, 24.0):
        tracked = tracker.track_markers(
            renderer.render(np.delete(REST, hidden, axis=0) + np.array([shift, 0]))
        )
        assert np.flatnonzero(~tracked.detected).tolist() == hidden
        assert abs(tracked.displacements_px - (shift, 0)).max() < 0.2
    assert tracker.track_markers(renderer.render(REST + np.array([24, 0]))).detected.all()


def test_tracker_merged_markers_are_not_swapped():
    renderer, tracker = create_tracker()
    for closing in (5, 10, 13, 15, 13, 10, 5, 0):
        expected_px = np.zeros_like(REST)
        expected_px[MIDDLE : MIDDLE + 2, 0] = closing, -closing
        tracked = tracker.track_markers(renderer.render(REST + expected_px))
        if closing == 15:
            assert not tracked.detected[MIDDLE : MIDDLE + 2].any()
    assert tracked.detected.all()
    assert abs(tracked.displacements_px).max() < 0.2


def test_tracker_row_outside_image_is_recovered():
    renderer, tracker = create_tracker()
    for shift in (*range(0, 51, 10), *range(40, -1, -10)):
        tracked = tracker.track_markers(renderer.render(REST + np.array([0, shift])))
        assert tracked.detected.sum() == (40 if shift == 50 else 48) or shift == 40
        assert abs(tracked.displacements_px - (0, shift)).max() < 0.6


@pytest.mark.parametrize("jump", [(14, 0), (20, 0), (-18, 24), (30, 0), (40, -30)])
def test_tracker_follows_single_frame_jump_and_release(jump):
    renderer, tracker = create_tracker()
    for shift in (np.array(jump), np.zeros(2)):
        assert (
            abs(tracker.track_markers(renderer.render(REST + shift)).displacements_px - shift).max()
            < 0.2
        )


def test_tracker_grid_filling_image_is_reindexed_at_rest():
    rest = compute_grid_centres(12, 14, 30) + np.array([3, 14])
    renderer, tracker = create_tracker(rest)
    for shift in (0, 10, 20):
        tracker.track_markers(renderer.render(rest + np.array([shift, 0])))
    for _ in range(30):
        tracked = tracker.track_markers(renderer.render(rest))
    assert abs(tracked.displacements_px).max() < 0.2


def test_tracker_lighting_change_causes_no_drift():
    renderer, tracker = create_tracker()
    for step in range(300):
        tracker.track_markers(
            renderer.render(
                REST + compute_gaussian_profile(REST, 30) * 15 * np.sin([step / 5, step / 7])
            )
        )
    assert not tracker.track_markers(np.zeros((240, 320), np.uint8)).detected.any()
    tracked = tracker.track_markers(MarkerRenderer(brightness=0.5).render(REST))
    assert tracked.detected.all()
    assert abs(tracked.displacements_px).max() < 0.25


def test_tracker_motion_during_dark_frame_is_recovered_immediately():
    renderer, tracker = create_tracker()
    tracker.track_markers(np.zeros((240, 320), np.uint8))
    tracked = tracker.track_markers(renderer.render(REST + np.array([22, 0])))
    assert abs(tracked.displacements_px - (22, 0)).max() < 0.2


def test_tracker_other_image_size_raises():
    with pytest.raises(DeviceError, match="640 x 480"):
        create_tracker()[1].track_markers(np.zeros((480, 640), np.uint8))


def test_resampling_with_missing_marker_preserves_linear_field():
    rest = np.delete(compute_grid_centres(7, 10, 28), 34, axis=0)
    grid = create_tracker(rest)[1].grid
    resampled = grid.compute_resampling_weights(6, 8, spacing_px=31.5) @ grid.centres_px
    np.testing.assert_allclose(resampled, compute_grid_centres(6, 8, 31.5), atol=0.3)


def test_tracker_vendor_recording_keeps_all_markers():
    images = list(read_images(get_sample_path("gelsight/mini_example.avi")))
    tracker = MarkerTracker.from_rest_image(images[0])
    tracked = [tracker.track_markers(image) for image in images]
    lengths = np.linalg.norm([t.displacements_px for t in tracked], axis=2)
    assert lengths.shape == (219, 70)
    assert tracked[-1].detected.all()
    assert lengths[-1].max() < 1.2
    assert lengths.max() == pytest.approx(20.9, abs=1)
