"""Short runs of docs/hands-and-parts.md: training for a custom hand, fine-tuning for a part."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from separation.cli.main import main
from separation.core.errors import ConfigError, PolicyError
from separation.hardware.part import PARTS
from separation.hardware.robot_config import BUNDLED_ROBOTS, load_robot
from separation.policies.pellets.config import STAGE_NAMES, CalibrationConfig, PartOptions
from separation.policies.pellets.networks import Student
from separation.policies.pellets.train import train, train_student
from separation.policies.training.weights import load_weights
from separation.viewer.pellets import PelletRenderer
from tests.graph import Run
from tests.hands import copy_small_hand
from tests.policies.pellets.tiny import TINY
from tests.policies.stubs import write_stub_policy

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield tmp_path_factory.mktemp("own")


@pytest.fixture(scope="module")
def recipe(directory):
    robot = copy_small_hand(directory / "hand", timeouts={"command_s": 1.0, "reading_s": 1.0})
    assert main(["pinch", "--robot", str(robot)]) == 0
    brief = {"grasps": 4, "targets": (1,), "calibration": CalibrationConfig(episodes=1)}
    return replace(TINY, name="small", robot=str(robot), **brief)


@pytest.fixture(scope="module")
def policy(recipe, directory):
    return train(recipe, directory / "run")


def test_custom_hand_trains_evaluates_and_runs_on_emulated_hardware(
    recipe, policy, tmp_path, capsys
):
    assert (policy.meta.inputs["skin/taxels"], policy.meta.targets) == ((3, 5), (1,))
    assert main(["evaluate", str(policy.path), "--episodes", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["hand"] == "small-hand.urdf"

    cell = shutil.copytree(Path(recipe.robot).parent, tmp_path / "cell")
    shared = ("--policy", policy.path, "--trials", 1, "--out", tmp_path / "trials", "--json")
    with Run("real", "--emulate", "--robot", cell / "small-hand.yaml", *shared) as run:
        status, result = run.wait_for_exit()
    (trial,) = result["trials"]
    assert (status, trial["fault"], trial["judged_by"]) == (0, None, "simulator")

    capsys.readouterr()
    shutil.rmtree(cell)  # The trial must not need the model file.
    assert main(["replay", trial["bag"], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["max_command_difference"] < 1e-6
    robot = load_robot(Path(trial["bag"]).parent / "robot.yaml")
    shapes = PelletRenderer(robot).create_shapes(
        {"hand/joint_states": np.array(robot.hand.grasp.pinch_rad)}
    )
    pads_m = [shape.position_m for shape in shapes if shape.kind == "box"]
    assert pads_m[1] - pads_m[0] == pytest.approx([0, 0.012, 0], abs=1e-4)


def test_sim_policy_for_other_hand_is_rejected(recipe, policy, tmp_path, capsys):
    for robot, other in ((recipe.robot, "pellets"), (BUNDLED_ROBOTS / "pellets.yaml", policy.path)):
        options = ["--robot", str(robot), "--policy", str(other), "--out", str(tmp_path / "out")]
        assert main(["sim", *options]) == 1
        assert "Correct it, or train for this robot" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_load_weights_restores_every_trained_weight(recipe, policy, directory):
    trained, _ = train_student(recipe, directory / "run", CPU)
    read = Student.create_for_simulation(trained.sim_config, recipe.width, recipe.history)
    read.temperature.fill_(np.nan)
    load_weights(policy.path, read)
    assert read.temperature > 0
    read.temperature.fill_(1)
    torch.testing.assert_close(read.state_dict(), trained.state_dict(), rtol=0, atol=0)


def test_fine_tuning_uses_weights_and_size_of_start_policy(recipe, policy, directory, tmp_path):
    slow_stages = {
        stage: replace(getattr(recipe, stage), learning_rate=1e-5) for stage in STAGE_NAMES
    }
    part = PartOptions(name="m3-nut", friction=1.0)
    tuning = replace(recipe, start=str(policy.path), part=part, width=99, seed=1, **slow_stages)
    (before, _), (after, _) = (
        train_student(recipe, directory / "run", CPU),
        train_student(tuning, tmp_path, CPU),
    )
    assert torch.equal(after.normaliser.deviation, before.normaliser.deviation)
    assert not after.dither.slide_actions.any()
    assert after.sim_config.scene.part == PARTS["m3-nut"].model_copy(update={"friction": 1.0})
    assert 0 < (after.memory.weight_hh_l0 - before.memory.weight_hh_l0).abs().max() < 1e-3
    with pytest.raises(ConfigError, match="made with the hand and part"):
        train_student(replace(tuning, part=PartOptions(name="ball")), tmp_path, CPU)


def test_fine_tuning_incompatible_start_policy_is_rejected(recipe, policy, tmp_path):
    with pytest.raises(PolicyError, match="do not match this hand"):
        train_student(replace(TINY, start=str(policy.path)), tmp_path, CPU)
    with pytest.raises(PolicyError, match="not the student"):
        train_student(replace(TINY, start="regrasp"), tmp_path, CPU)
    older = write_stub_policy(tmp_path / "older.onnx", recipe=policy.meta.recipe)
    with pytest.raises(PolicyError, match="network of another release"):
        train_student(replace(TINY, start=str(older)), tmp_path, CPU)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--part.shape sphere --part.diameter-m 0.015 --part.mass-kg 0.003", "too large for pads"),
        ("--part.mesh mm.obj --part.mass-kg 0.0002", "seems to be in millimetres"),
        ("--part.name tablet --part.length-m 3", "looks like millimetres"),
        ("--part.shape capsule --part.diameter-m 0.004", "mass_kg is missing"),
        ("--part.name nut", "m3-nut"),
        ("--robot small-hand.yaml", "separation pinch"),
        ("--targets 4", "targets is (4,)"),
    ],
)
def test_cli_invalid_part_or_robot_exits_before_training(
    options, named, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    copy_small_hand(tmp_path)
    Path("mm.obj").write_text("v 0 0 0\nv 5 0 0\nv 0 5 0\nv 0 0 5\n")
    assert main(["train", "fine-tune", *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
    assert not list(tmp_path.glob("runs/*/*"))
