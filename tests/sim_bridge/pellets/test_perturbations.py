import math

import numpy as np
import pytest

from separation.hardware.signals import SKIN_TAXELS
from separation.sim_bridge.pellets.grasps import get_grasp_cache_path, make_grasps
from separation.sim_bridge.pellets.model import NOMINAL
from separation.sim_bridge.pellets.plant import PelletPlant
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.skin_response import SkinResponse
from separation.sim_bridge.pellets.vector_env import PelletVectorEnv
from separation.sim_bridge.profiles import apply_profile

PERTURBED = apply_profile(Randomisation(), "perturbed")


def filter_frames(frames_n, elapsed_s=0.05, **values):
    """Filter a sequence of 4×4 frames, or of forces that apply to every taxel."""
    ranges = {name: (value, value) for name, value in values.items()}
    parameters = Randomisation(**ranges).sample([np.random.default_rng(0)])
    response = SkinResponse(1, 4, 4)
    frames_n = [np.full((1, 4, 4), frame_n, float) for frame_n in frames_n]
    return np.concatenate([response.filter_readings(f, elapsed_s, parameters) for f in frames_n])


def test_default_response_is_exact_identity():
    frames_n = np.random.default_rng(0).normal(0, 0.3, (5, 4, 4))
    np.testing.assert_array_equal(filter_frames(frames_n), frames_n)


def test_crosstalk_spreads_force_to_four_neighbours():
    frame_n, expected_n = np.zeros((2, 4, 4))
    frame_n[0, 1] = 1
    expected_n[0, :3], expected_n[1, 1] = (0.0375, 0.85, 0.0375), 0.0375
    np.testing.assert_allclose(filter_frames([frame_n], skin_crosstalk=0.15)[0], expected_n)


@pytest.mark.parametrize("step_count", [6, 30])
def test_creep_step_response_is_independent_of_sample_rate(step_count):
    frames_n = [0, *[1] * (step_count + 1)]
    actual_n = filter_frames(frames_n, 0.3 / step_count, skin_creep_fraction=0.3)[:, 0, 0]
    assert actual_n[[1, -1]] == pytest.approx([0.7, 1 - 0.3 / math.e])


def test_hysteresis_ignores_changes_within_band():
    actual_n = filter_frames([0.1, 0.11, 0.3, 0.27, 0.2], skin_hysteresis_n=0.02)[:, 0, 0]
    assert actual_n == pytest.approx([0.1, 0.1, 0.28, 0.28, 0.22])


def test_threshold_applies_after_non_linear_response():
    forces_n = [-0.05, 0.02, 0.03, 0.4, 0.8]
    actual_n = filter_frames(forces_n, skin_response_exponent=0.85, skin_threshold_n=0.04)
    assert actual_n[:, 0, 0] == pytest.approx([0, 0, 0.4 * 0.075**0.85, 0.4, 0.4 * 2**0.85])


def test_constant_perturbations_consume_no_random_numbers():
    generators = [np.random.default_rng(0) for _ in range(2)]
    PERTURBED.sample(generators[:1])
    # Skip the 82 values that the ranges before grasp_pose_error_rad consume.
    generators[1].random(82)
    assert generators[0].random() == generators[1].random()


def test_perturbation_probability_mixes_in_default_episodes():
    ranges = Randomisation(skin_crosstalk=(0.1, 0.2), perturbation_probability=(0.75, 0.75))
    crosstalk = ranges.sample([np.random.default_rng(0)] * 1000)["skin_crosstalk"]
    assert (crosstalk == 0).mean() == pytest.approx(0.25, abs=0.04)
    assert crosstalk[crosstalk > 0].min() >= 0.1


def test_pose_error_widens_grasps_and_changes_cache_path():
    grasps = make_grasps("validation", 0, range(2), randomisation=PERTURBED)
    assert 0.01 < np.abs(grasps.zero_rad).max() <= 0.03
    assert get_grasp_cache_path("training", 0, randomisation=PERTURBED) != get_grasp_cache_path(
        "training", 0
    )
    noisy = Randomisation(taxel_noise=(0, 9))
    assert get_grasp_cache_path("training", 0, randomisation=noisy) == get_grasp_cache_path(
        "training", 0
    )


def test_reset_clears_skin_response_state():
    grasps, task = make_grasps("validation", 0, [0]), PelletVectorEnv(1, PERTURBED)
    first_n = task.reset(grasps, np.array([1]), [np.random.default_rng(0)])[SKIN_TAXELS]
    for _ in range(3):
        task.step(task.applied_rad - 0.02)
    second_n = task.reset_envs(np.array([0]), grasps, np.array([1]), [np.random.default_rng(0)])
    np.testing.assert_array_equal(second_n[SKIN_TAXELS], first_n)
    assert first_n[first_n != 0].min() >= 0.04


def create_open_hand(**ranges):
    """Return a plant with one pellet between the open fingers, and their joint angles (1, 6)."""
    plant, open_rad = PelletPlant(1), np.array([NOMINAL.scene.hand.grasp.open_rad])
    pellets_m = np.full((1, 12, 3), np.nan)
    pellets_m[0, 0] = 0
    parameters = Randomisation(**ranges).sample([np.random.default_rng(0)])
    plant.reset(NOMINAL.fingers.compute_qpos(open_rad), pellets_m, np.zeros((1, 6)), parameters)
    return plant, open_rad


def test_tilted_gravity_sets_direction_of_free_fall():
    plant, open_rad = create_open_hand(gravity_tilt_deg=(10, 10))
    plant.advance(0.05, open_rad)
    across_m_s, _, up_m_s = plant.pellet_velocities[0, 0, :3]
    assert math.degrees(math.atan2(across_m_s, -up_m_s)) == pytest.approx(10)
    assert math.hypot(across_m_s, up_m_s) == pytest.approx(9.81 * 0.05)


def test_backlash_is_lost_at_each_reversal():
    plant, open_rad = create_open_hand(
        backlash_rad=(0.01, 0.01), base_friction_nm=(0, 0), tip_friction_nm=(0, 0)
    )
    for setpoint_rad, expected_rad in [(-0.05, -0.045), (-0.042, -0.045), (-0.02, -0.025)]:
        plant.advance(1.0, open_rad + setpoint_rad)
        assert plant.get_joints_rad() - open_rad == pytest.approx(expected_rad, abs=2e-4)
