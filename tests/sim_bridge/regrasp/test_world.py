import numpy as np
import pytest

from separation.hardware import signals
from separation.hardware.robot_config import load_bundled_robot
from separation.sim_bridge.regrasp.scenes import EVALUATION
from separation.sim_bridge.regrasp.vector_env import RegraspEnvConfig, RegraspVectorEnv
from separation.sim_bridge.regrasp.world import build_world

ROBOT = load_bundled_robot("regrasp")


def close_gripper(world, closure_m):
    world.apply_target("gripper", np.array([0.030 - closure_m]))
    for _ in range(30):
        world.advance(0.01)
    return world.read_sensors("gripper")[signals.GRIPPER_JOINTS]


def test_world_reset_loads_evaluation_episode_with_same_index():
    world, env = (
        build_world(ROBOT),
        RegraspVectorEnv(RegraspEnvConfig.from_robot(ROBOT), 4, EVALUATION, seed=7),
    )
    world.reset(7, 3)
    assert world.get_ground_truth()["weight_n"] == env.plant.weight_n[3]
    assert world.get_ground_truth()["centre_of_mass_m"] == env.plant.centre_of_mass_m[3]


def test_world_closure_past_contact_sets_grip_force():
    assert close_gripper(build_world(ROBOT), 0.0002) == pytest.approx([0.0298, 0.2])


def test_quantised_gripper_stops_at_nearest_count():
    world = build_world(load_bundled_robot("regrasp-2f85"))
    assert close_gripper(world, 2.3 * 0.00037)[0] == pytest.approx(0.030 - 2 * 0.00037)


def test_world_reset_keeps_actuators_and_closed_pads_do_not_grip():
    world, tool_m = build_world(ROBOT), ROBOT.arm.bar.compute_tool_position_m(0.05, 0.01)
    world.apply_target("arm", tool_m)
    world.advance(0.5)
    close_gripper(world, 0.0002)
    world.reset(0, 1)
    assert close_gripper(world, 0.0002) == pytest.approx([0.0298, 0])
    assert world.read_sensors("arm")[signals.ARM_POSE][:3] == pytest.approx(tool_m)
    assert not world.evaluate_outcome(None)["success"]


def test_world_divergence_is_reported_until_reset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning to a file.
    world = build_world(ROBOT)
    world.advance(0.1)
    world.plant.batch.bind("qvel")[0, -1] = 1e12
    world.advance(0.1)
    assert world.diverged
    world.reset(0, 1)
    world.advance(0.1)
    assert not world.diverged
