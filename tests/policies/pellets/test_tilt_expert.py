import numpy as np
import pytest

from separation.hardware.part import PARTS
from separation.hardware.signals import TICK_S
from separation.policies.pellets.tilt_expert import TILT_RAD, ScriptedTiltExpert
from separation.sim_bridge.pellets.grasps import make_grasps
from separation.sim_bridge.pellets.scene import load_simulation_config
from separation.sim_bridge.pellets.vector_env import PelletVectorEnv


@pytest.fixture(scope="module")
def sim_config():
    return load_simulation_config(None, PARTS["tablet"])


def get_max_step_rad(sim_config):
    return sim_config.scene.hand.limits.max_speed_rad_s * TICK_S


def test_tilt_expert_rotates_tilt_within_amplitude(sim_config):
    expert, tilts_rad = ScriptedTiltExpert(sim_config), []
    target_rad = np.array([sim_config.scene.hand.grasp.squeeze_rad])
    for _ in range(100):
        action = expert.compute_action(target_rad)
        assert np.abs(action).max() <= 1
        target_rad = target_rad + get_max_step_rad(sim_config) * action
        _, axes = sim_config.fingers.compute_pad_poses(target_rad[0])
        across, _, up = axes[1, :, 1] @ axes[0]
        tilts_rad.append(complex(across, up))
    settled_rad = np.array(tilts_rad[20:])
    settled_rad -= settled_rad.mean()  # Remove the constant tilt of the squeeze pose.
    assert np.ptp(np.unwrap(np.angle(settled_rad))) > 4 * np.pi
    assert np.abs(settled_rad).max() < 1.2 * TILT_RAD


def test_tilt_expert_keeps_one_tablet_in_most_grasps(sim_config):
    size, expert = 12, ScriptedTiltExpert(sim_config)
    task = PelletVectorEnv(size, sim_config=sim_config)
    grasps = make_grasps("evaluation", 3, range(size), sim_config=sim_config)
    task.reset(grasps, np.ones(size, int), [np.random.default_rng(n) for n in range(size)])
    for _ in range(60):
        task.step(
            task.applied_rad
            + get_max_step_rad(sim_config) * expert.compute_action(task.applied_rad)
        )
    assert task.compute_successes().sum() >= 8
