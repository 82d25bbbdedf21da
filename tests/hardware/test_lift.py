import numpy as np
import pytest

from separation.hardware import lift
from separation.hardware.signals import TICK_S


def test_lift_profile_reaches_20_mm_in_2_s_within_stated_peaks():
    times_s = np.arange(-0.2, lift.ATTEMPT_S + 0.2, 0.001)
    heights_m = np.array([lift.compute_height_command_m(time_s - TICK_S) for time_s in times_s])
    assert np.interp([0, 1, 2, lift.ATTEMPT_S], times_s, heights_m) == pytest.approx(
        [0, 0.01, 0.02, 0], abs=1e-7
    )
    assert np.abs(np.diff(heights_m)).max() / 0.001 == pytest.approx(lift.PEAK_SPEED_M_S, rel=1e-3)
    peak_m_s2 = np.abs(np.diff(heights_m, 2)).max() / 0.001**2
    assert peak_m_s2 == pytest.approx(lift.PEAK_ACCELERATION_M_S2, rel=1e-3)


def test_initial_grip_is_bar_centre_with_mid_range_force():
    assert lift.GripConstraints(force_range_n=(0.1, 0.35)).get_initial_grip() == pytest.approx(
        [0, 0.225]
    )


def test_project_grip_clips_location_and_quantises_force():
    constraints = lift.GripConstraints(force_range_n=(1.0, 4.0), count_force_n=1.0)
    requested = np.array([[0.2, 0.1], [-0.2, 2.4], [0.05, 2.6], [0.0, 9.0]])
    assert constraints.project_grip(requested, 0.1).tolist() == [
        [0.1, 1],
        [-0.1, 2],
        [0.05, 3],
        [0, 4],
    ]
