"""A robot file without hand.model uses the bundled model, in both training and trials."""

import numpy as np
import pytest

from separation.core.errors import ConfigError
from separation.hardware.grasp import CLOSE, GRASP_S, sample_grasp_profile
from separation.hardware.robot_config import load_robot
from separation.hardware.signals import TICK_S
from separation.sim_bridge.pellets.model import NOMINAL
from separation.sim_bridge.pellets.scene import load_simulation_config
from separation.sim_bridge.pellets.world import PelletWorld
from tests.hands import EXAMPLE, write_edited_copy

WITHOUT_MODEL = EXAMPLE.parent / "pellets-cell.yaml"


def test_example_robot_file_equals_bundled_scene():
    assert PelletWorld(load_robot(WITHOUT_MODEL)).sim_config == NOMINAL


def test_world_and_training_use_same_stiffness(tmp_path):
    path = write_edited_copy(
        WITHOUT_MODEL, tmp_path / "cell.yaml", hand__limits__stiffness_nm_rad=4.5
    )
    sim_config = PelletWorld(load_robot(path)).sim_config
    assert sim_config.scene.hand.limits.stiffness_nm_rad == 4.5
    assert sim_config == load_simulation_config(path)


@pytest.mark.parametrize("trim_rad", [-0.03, 0.03])
def test_adjusted_poses_are_accepted_by_world_and_rejected_for_training(trim_rad, tmp_path):
    poses = NOMINAL.scene.hand.grasp.model_dump(exclude={"gap_m"})
    trimmed = {key: np.add(pose, trim_rad * np.eye(6)[1]).tolist() for key, pose in poses.items()}
    robot = load_robot(
        path := write_edited_copy(WITHOUT_MODEL, tmp_path / "cell.yaml", hand__grasp=trimmed)
    )
    world = PelletWorld(robot)
    world.reset(0, 0)
    world.enter_phase(CLOSE)
    for time_s in np.arange(0, GRASP_S, TICK_S):
        phase, target_rad = sample_grasp_profile(robot.hand.grasp, time_s)
        if phase != CLOSE:
            world.enter_phase(phase)
        world.apply_target("hand", target_rad)
        world.advance(TICK_S)
    assert world.get_ground_truth()["count"] >= 4
    with pytest.raises(ConfigError, match="do not face each other"):
        load_simulation_config(path)


def test_world_with_unknown_joints_requires_model(tmp_path):
    path = write_edited_copy(
        WITHOUT_MODEL, tmp_path / "cell.yaml", hand__joint_names=list("abcdef")
    )
    with pytest.raises(ConfigError, match=r"your own hand as hand\.model"):
        PelletWorld(load_robot(path))
