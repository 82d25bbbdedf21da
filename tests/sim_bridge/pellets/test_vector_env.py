from dataclasses import asdict

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from separation.hardware.grasp import GRASP_S, sample_grasp_profile
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.signals import HAND_TARGET, RATE_HZ, TICK_S
from separation.sim_bridge.pellets.environment import PelletEnv
from separation.sim_bridge.pellets.grasps import get_grasp_cache_path, load_grasps, make_grasps
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import PelletVectorEnv
from separation.sim_bridge.pellets.world import PelletWorld


@pytest.fixture(scope="module")
def grasps():
    return make_grasps("training", 0, range(4))


def create_env(grasps, targets, seeds=None, **options):
    task = PelletVectorEnv(len(grasps), **options)
    generators = [np.random.default_rng(seed) for seed in seeds or range(len(grasps))]
    task.reset(grasps, np.resize(targets, len(grasps)), generators)
    return task


def is_same_grasps(first, other):
    pairs = zip(asdict(first).values(), asdict(other).values(), strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def test_pellet_env_passes_gymnasium_checker():
    check_env(PelletEnv(), skip_render_check=True)


def test_pellet_env_terminates_when_hand_opens():
    environment = PelletEnv(target=2)
    assert environment.reset(seed=0)[1]["count"] >= 6
    for _ in range(30):
        _, reward, terminated, truncated, info = environment.step(np.array([0, -1, -1] * 2))
        if terminated:
            break
    assert (terminated, truncated, reward, info["is_success"]) == (True, False, 0, False)


def test_grasp_depends_only_on_split_seed_and_index(grasps):
    assert (np.isfinite(grasps.pellets_m[..., 0]).sum(axis=1) >= 6).all()
    assert is_same_grasps(make_grasps("training", 0, [2], threads=2), grasps[2:3])
    for other in (make_grasps("evaluation", 0, range(4)), make_grasps("training", 1, range(4))):
        assert not np.isin(other.zero_rad, grasps.zero_rad).any()


@pytest.mark.parametrize("kept_bytes", [0, 100, None])
def test_load_grasps_extends_cache_and_regenerates_truncated_file(
    grasps, tmp_path, monkeypatch, kept_bytes
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    load_grasps("training", 0, 2)
    path = get_grasp_cache_path("training", 0)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert is_same_grasps(load_grasps("training", 0, 4), grasps)


def test_episode_is_independent_of_batch_and_thread_count(grasps):
    together, alone = create_env(grasps, 1, threads=2), create_env(grasps[2:3], 1, seeds=[2])
    for action in np.random.default_rng(0).uniform(-0.02, 0.02, (15, 6)):
        readings = [task.step(task.applied_rad + action)[0] for task in (together, alone)]
    for name, values in readings[0].items():
        assert values[2] == pytest.approx(readings[1][name][0], abs=1e-9)


def test_step_limits_commands(grasps):
    task = create_env(grasps[:2], 1, randomisation=Randomisation(joint_noise_rad=(0, 0)))
    before_rad = task.applied_rad.copy()
    readings, _ = task.step(np.array([[-9.0] * 6, [np.nan] * 6]))
    assert readings[HAND_TARGET] - before_rad == pytest.approx(np.array([[-0.02] * 6, [0] * 6]))


@pytest.mark.parametrize(("delay_s", "first_tick_moved"), [(0.0, 0), (0.05, 1), (0.11, 2)])
def test_command_takes_effect_after_delay(grasps, delay_s, first_tick_moved):
    delayed = Randomisation(
        sensor_delay_s=(delay_s / 2,) * 2,
        command_delay_s=(delay_s / 2,) * 2,
        joint_noise_rad=(0, 0),
    )
    task = create_env(grasps[np.array([0, 0])], 1, seeds=[1, 1], randomisation=delayed)
    moved = []
    for _ in range(3):
        task.step(task.applied_rad - [[0], [0.01]])
        moved.append(not np.array_equal(*task.plant.hand_rad))
    assert moved.index(True) == first_tick_moved


@pytest.mark.parametrize("fault", [1e12, np.inf, np.nan])
@pytest.mark.parametrize("part", ["pellet_velocities", "pellet_poses", "hand_rad_s"])
def test_diverged_episode_terminates_as_failure(grasps, part, fault, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log file to the working directory.
    task = create_env(grasps[:2], 1)
    task.step(task.applied_rad)
    task.target_counts = task.contacts.held.sum(axis=1)
    getattr(task.plant, part)[0, 0] = fault
    for _ in range(2):
        readings, reward = task.step(task.applied_rad, env_mask=np.ones(2, bool))
    assert task.plant.diverged.tolist() == [True, False]
    assert task.active.tolist() == [False, True]
    assert (task.compute_successes()[0], reward[0]) == (False, 0)
    assert all(np.isfinite(values).all() for values in readings.values())


def test_world_grasps_and_reports_divergence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    robot = load_bundled_robot("pellets")
    world, before = PelletWorld(robot), None
    world.reset(0, 0)
    for tick in range(round(GRASP_S * RATE_HZ)):
        phase, target_rad = sample_grasp_profile(robot.hand.grasp, tick / RATE_HZ)
        if phase != before:
            world.enter_phase(before := phase)
        world.apply_target("hand", target_rad)
        world.advance(TICK_S)
    count = world.get_ground_truth()["count"]
    assert count >= 6
    assert world.evaluate_outcome(count)["success"]
    assert not world.evaluate_outcome(count - 1)["success"]
    world.plant.pellet_velocities[0, 0, 0] = 1e12
    world.advance(0.01)
    assert world.diverged
    assert not world.evaluate_outcome(count)["success"]
    world.reset(0, 1)
    assert not world.diverged


def test_reset_envs_does_not_affect_other_environments():
    grasps = make_grasps("evaluation", 0, [0, 1, 2])

    def create_indexed_env(*indices):
        task = PelletVectorEnv(len(indices))
        generators = [np.random.default_rng(index) for index in indices]
        task.reset(grasps[np.array(indices)], np.ones(len(indices), int), generators)
        return task

    def run_ticks(task, ticks):
        for _ in range(ticks):
            readings, _ = task.step(task.applied_rad - 0.004)
        return np.hstack([values.reshape(len(values), -1) for values in readings.values()])

    run_ticks(both := create_indexed_env(0, 1), 3)
    both.reset_envs(np.array([1]), grasps[2:], np.array([1]), [np.random.default_rng(2)])
    alone = np.vstack([run_ticks(create_indexed_env(0), 8), run_ticks(create_indexed_env(2), 5)])
    assert run_ticks(both, 5) == pytest.approx(alone, abs=1e-6)
    assert both.episode_ticks.tolist() == [8, 5]
