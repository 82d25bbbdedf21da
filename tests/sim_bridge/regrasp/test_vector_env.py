import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from separation.core.errors import ConfigError
from separation.hardware.robot_config import load_bundled_robot
from separation.sim_bridge.regrasp.environment import RegraspEnv
from separation.sim_bridge.regrasp.model import list_adjacent_loads
from separation.sim_bridge.regrasp.scenes import EVALUATION, SCENES, TRAINING, draw_layout
from separation.sim_bridge.regrasp.vector_env import RegraspEnvConfig, RegraspVectorEnv

CONFIG = RegraspEnvConfig.from_robot(load_bundled_robot("regrasp"))


def set_grip_at_centre_of_mass(env, margin_n=0.02):
    env.grip = np.stack([env.plant.centre_of_mass_m, env.plant.min_force_n + margin_n], axis=1)


def test_layouts_span_paper_ranges_and_splits_are_disjoint():
    layouts = {s: [draw_layout(SCENES["bar"], s, 0, i) for i in range(300)] for s in (0, 1)}
    for name, low, high in (("mass_kg", 0.025, 0.1), ("friction", 0.11, 0.17)):
        values = np.ravel([getattr(layout, name) for layout in layouts[EVALUATION]])
        assert low <= values.min() < low * 1.05
        assert high * 0.95 < values.max() <= high
        assert not set(values) & {getattr(layout, name)[0] for layout in layouts[TRAINING]}
    assert max(abs(layout.position_m[0]) for layout in layouts[EVALUATION]) <= 0.089


@pytest.mark.parametrize(
    ("scene", "load_g"), list(zip("abcde", (80, 100, 120, 140, 200), strict=True))
)
def test_box_scene_has_paper_load_and_nuts_do_not_interpenetrate(scene, load_g):
    config = CONFIG.model_copy(update={"scene": f"box-{scene}"})
    env = RegraspVectorEnv(config, 2, EVALUATION, 0)
    plant = env.plant
    assert 1000 * (plant.total_kg - plant.scene.body_kg) == pytest.approx(load_g)
    before_m, env.grip[:] = plant.load_positions_m.copy(), [(-0.05, 3.0), (0.05, 3.0)]
    assert not env.run_attempt().diverged.any()
    assert np.abs(plant.load_positions_m - before_m).max() > 0.005
    assert np.abs(plant.load_positions_m).max() < 0.1 - 0.008
    for behind, ahead in list_adjacent_loads(plant.scene):
        assert (plant.load_positions_m[:, ahead] - plant.load_positions_m[:, behind] > 0.016).all()


def test_reward_matches_paper_equation_1():
    env = RegraspVectorEnv(CONFIG, 3, EVALUATION, 0)
    load_kg = env.plant.total_kg[0] - 0.00525
    set_grip_at_centre_of_mass(env, np.array([0.02, -0.05, 0.02]))
    env.grip[2, 0] += 0.003
    attempt = env.run_attempt()
    excess = (env.grip[0, 1] - 0.1) / 0.25 - (load_kg - 0.025) / 0.075
    assert attempt.stable.tolist() == [True, False, False]
    penalty = min(abs(attempt.tilt_rad[2]) / 0.091, 1)
    assert attempt.compute_reward(30) == pytest.approx([30 * (1 - excess), -1, -penalty], abs=0.01)


def test_attempts_with_half_timestep_have_same_outcomes():
    attempts = []
    for timestep_s in (0.01, 0.005):
        env = RegraspVectorEnv(CONFIG, 64, EVALUATION, 0, timestep_s)
        set_grip_at_centre_of_mass(env)
        env.grip[:, 0] += np.linspace(-0.005, 0.005, 64)
        attempts.append(env.run_attempt())
    default, finer = attempts
    assert 0.2 < default.stable.mean() < 0.8
    assert (default.stable != finer.stable).sum() <= 2
    assert np.percentile(np.abs(default.centre_of_mass_m - finer.centre_of_mass_m), 90) < 0.001


def test_diverged_episode_fails_without_affecting_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning to a file.
    env = RegraspVectorEnv(CONFIG, 2, EVALUATION, 0)
    env.plant.advance(0.1)
    set_grip_at_centre_of_mass(env)
    env.plant.batch.bind("qvel")[0, -1] = 1e12
    attempt = env.run_attempt()
    assert attempt.diverged.tolist() == attempt.is_last.tolist() == [True, False]
    assert attempt.stable.tolist() == [False, True]
    env.reset_envs(attempt.is_last)
    set_grip_at_centre_of_mass(env)
    assert env.run_attempt().stable.all()


def test_regrasp_env_passes_gymnasium_checker():
    check_env(RegraspEnv(), skip_render_check=True)


def test_episode_is_truncated_after_ten_regrasps():
    env = RegraspEnv()
    env.reset(seed=0)
    steps = [env.step(np.array([0.0, -1.0])) for _ in range(10)]
    assert [truncated for *_, truncated, _ in steps] == [False] * 9 + [True]
    assert not any(terminated for _, _, terminated, *_ in steps)


@pytest.mark.parametrize(("step_m", "position_m"), [(0.102, 0.102), (0.01, 0.02)])
def test_location_step_limits_grip_change(step_m, position_m):
    env = RegraspVectorEnv(
        RegraspEnvConfig.from_robot(load_bundled_robot("regrasp"), step_m), 1, EVALUATION, 0
    )
    for _ in range(2):
        env.shift_grips(
            RegraspEnvConfig.from_robot(load_bundled_robot("regrasp"), step_m).max_grip_change
        )
    assert env.grip[0] == pytest.approx([position_m, 0.35])


def test_unknown_scene_error_lists_choices():
    with pytest.raises(ConfigError, match="box-a"):
        RegraspVectorEnv(CONFIG.model_copy(update={"scene": "crate"}), 1, EVALUATION, 0)
