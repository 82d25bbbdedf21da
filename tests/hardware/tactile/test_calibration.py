import datetime

import numpy as np
import pytest

from separation.core.errors import ConfigError, StorageError
from separation.hardware.tactile.calibration import CalibrationError
from separation.hardware.tactile.gel_calibration import (
    FIELD_SPACING_M,
    GelCalibration,
    ShearField,
    fit_gel,
)
from separation.hardware.tactile.layout import Orientation, Patch
from separation.hardware.tactile.skin_calibration import SkinCalibration, fit_skin
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres
from separation.sim_bridge.regrasp import gel

DAY = datetime.date(2026, 3, 1)
GAINS = np.linspace(70, 100, 16).reshape(4, 4)
REST_PX = compute_grid_centres(7, 9, 30)


def create_frames(force_n=0.0, seed=0):
    return 20 + GAINS * force_n + np.random.default_rng(seed).normal(0, 1, (50, 4, 4))


def fit_presses(presses, rest=None):
    rest = create_frames() if rest is None else rest
    return fit_skin(rest, presses, sensor="A", patch=Patch(), date=DAY)


def test_fit_skin_one_press_gives_common_gain():
    calibration = fit_presses([(create_frames(0.5, seed=1), 8.0)])
    np.testing.assert_allclose(calibration.counts_per_n, 85, rtol=0.01)
    assert calibration.to_newtons(np.full((4, 4), 10)).max() < 0


def test_fit_skin_press_per_taxel_gives_individual_gains():
    presses = [
        (create_frames(2 * mask.reshape(4, 4), seed=i + 1), 2.0)
        for i, mask in enumerate(np.eye(16))
    ]
    np.testing.assert_allclose(fit_presses(presses).counts_per_n, GAINS, rtol=0.02)


def test_with_tare_changes_only_offsets():
    calibration = fit_presses([(create_frames(0.5), 8.0)])
    tared = calibration.with_tare(create_frames() + 7)
    assert abs(tared.to_newtons(np.full((4, 4), 27))).max() < 0.01
    assert tared.counts_per_n == calibration.counts_per_n


@pytest.mark.parametrize(
    ("rest", "presses", "message"),
    [
        (create_frames()[:3], [], "needs 10 frames"),
        (create_frames(1.5), [], "loaded"),
        (np.concatenate([create_frames(), create_frames(0.5)]), [], "varied by"),
        (create_frames(), [], "no press"),
        (create_frames(), [(create_frames(3.0), 48.0)], "saturates"),
        (create_frames(), [(create_frames(seed=1), 1.0)], "barely responds"),
        (create_frames(), [(create_frames(0.5), 0.0)], "above 0"),
        (create_frames(), [(create_frames(0.5), 8.0), (create_frames(0.5), 24.0)], "disagree"),
    ],
)
def test_fit_skin_invalid_measurements_raise(rest, presses, message):
    with pytest.raises(CalibrationError, match=message):
        fit_presses(presses, rest)


def test_calibration_file_rejects_other_sensor_other_patch_and_overwrite(tmp_path):
    path, calibration = tmp_path / "skin.yaml", fit_presses([(create_frames(0.5), 8.0)])
    calibration.save(path)
    assert SkinCalibration.load_for_patch(path, "A", Patch(), (4, 4)) == calibration
    assert calibration.compute_age_days(datetime.date(2026, 4, 1)) == 31
    with pytest.raises(ConfigError, match="calibrates A, but the robot file names B"):
        SkinCalibration.load_for_patch(path, "B", Patch(), (4, 4))
    with pytest.raises(ConfigError, match="quarter_turns=1"):
        SkinCalibration.load_for_patch(path, "A", Patch(quarter_turns=1), (4, 4))
    with pytest.raises(StorageError, match="exists"):
        calibration.save(path)
    path.write_text(path.read_text().replace("version: 1", "version: 2"))
    with pytest.raises(ConfigError, match="version 2, from a later release"):
        SkinCalibration.load_for_sensor(path, "A")


def test_patch_crops_then_rotates_then_mirrors():
    patch = Patch(first_row=1, first_col=2, quarter_turns=1)
    assert patch.get_cell_indices((4, 10), 3, 2).tolist() == [[14, 24], [13, 23], [12, 22]]
    assert Patch(mirror=True).get_cell_indices((4, 10), 1, 3).tolist() == [[2, 1, 0]]
    with pytest.raises(ConfigError, match="columns 2 to 4"):
        patch.get_cell_indices((4, 4), 3, 2)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_shear_field_any_orientation_gives_same_field(tmp_path, turns, mirror):
    def as_mounted(centres_px):
        image = MarkerRenderer((260, 320)).render(centres_px)
        return np.ascontiguousarray(np.rot90(image[:, ::-1] if mirror else image, -turns))

    def compute_shear_px(at_px):
        return (at_px - (130, 160)) @ np.array([[0, 0.03], [-0.02, 0]]) + (3, 1)

    rest_px = compute_grid_centres(9, 7, 30, (260, 320))
    fit_gel([as_mounted(rest_px)], sensor="A", date=DAY, marker_pitch_m=0.0018).save(tmp_path / "g")
    calibration = GelCalibration.load_for_sensor(tmp_path / "g", "A")
    field = ShearField(calibration, Orientation(quarter_turns=turns, mirror=mirror), 8, 6)
    shear_m, detected = field.measure_shear(as_mounted(rest_px + compute_shear_px(rest_px)))
    expected_m = compute_shear_px(compute_grid_centres(8, 6, 0.002 / 6e-5, (260, 320))) * 6e-5
    assert detected == 1
    np.testing.assert_allclose(shear_m, expected_m.reshape(8, 6, 2), atol=1e-5)


def test_field_spacing_equals_simulated_marker_pitch():
    spans_m = FIELD_SPACING_M * np.array([gel.MARKER_COLS - 1, gel.MARKER_ROWS - 1])
    np.testing.assert_allclose(spans_m / 2, gel.MARKER_HALF_SIZE_M)


def test_fit_gel_moving_markers_raise():
    images = [MarkerRenderer().render(REST_PX + shift) for shift in (0, 2, 4)]
    with pytest.raises(CalibrationError, match="untouched"):
        fit_gel(images, sensor="A", date=DAY)
