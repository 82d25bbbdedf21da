"""Calibrations that release 0.1.0 fitted to synthetic sensors must measure the same values."""

import numpy as np

from separation.hardware.tactile.gel_calibration import GelCalibration, ShearField
from separation.hardware.tactile.layout import Orientation, Patch
from separation.hardware.tactile.skin_calibration import SkinCalibration
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres


def test_skin_calibration_converts_counts_to_newtons(released):
    path = released / "calibrations/skin.yaml"
    calibration = SkinCalibration.load_for_patch(path, "A", Patch(), (4, 4))
    # The sensor had an offset of 20 counts, and gains from 70 to 100 counts per N.
    counts = 20 + 1.5 * np.linspace(70, 100, 16).reshape(4, 4)
    np.testing.assert_allclose(calibration.to_newtons(counts), 1.5, rtol=0.02)


def test_gel_calibration_converts_marker_shift_to_metres(released):
    calibration = GelCalibration.load_for_sensor(released / "calibrations/gel.yaml", "A")
    # The sensor had 7 × 9 markers at a pitch of 30 px, and the file stores 63.4 µm per px.
    shift_px = np.array([2.0, -1.0])
    image = MarkerRenderer().render(compute_grid_centres(7, 9, 30) + shift_px)
    shear_m, _ = ShearField(calibration, Orientation(), 6, 8).measure_shear(image)
    np.testing.assert_allclose(shear_m, np.broadcast_to(shift_px * 63.4e-6, (6, 8, 2)), atol=1e-5)
