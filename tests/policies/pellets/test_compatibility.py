"""A pellet policy is accepted only for the hand and part in its metadata."""

import json
from pathlib import Path

import pytest

from separation.cli.main import main
from separation.core.errors import PolicyError
from separation.hardware.part import PARTS
from separation.hardware.robot_config import BUNDLED_ROBOTS, load_robot
from separation.policies.pellets.compatibility import build_scene_settings
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.ros.prepare import resolve_robot_and_policy
from separation.sim_bridge.pellets.scene import load_simulation_config
from separation.trials.options import SimOptions
from tests.hands import write_edited_copy
from tests.policies.stubs import write_stub_policy

BUNDLED_ROBOT = BUNDLED_ROBOTS / "pellets.yaml"
WITHOUT_MODEL = Path(__file__).parents[3] / "examples/pellets-cell.yaml"


def write_policy_for_part(directory, part):
    setup = load_simulation_config(None, PARTS[part]).scene
    return write_stub_policy(directory / f"{part}.onnx", settings=build_scene_settings(setup))


def create_controller(policy, robot_file):
    return find_task("pellets").create_controller(Policy(policy), load_robot(robot_file), 1)


def test_compatibility_missing_model_and_setup_default_to_bundled_hand(tmp_path):
    assert load_robot(WITHOUT_MODEL).hand.model is None
    for policy in (
        write_stub_policy(tmp_path / "bare.onnx"),
        write_policy_for_part(tmp_path, "pellet"),
    ):
        assert create_controller(policy, WITHOUT_MODEL)
        assert create_controller(policy, BUNDLED_ROBOT)
    with pytest.raises(PolicyError, match=r"another part \(cylinder of 8×3 mm"):
        create_controller(write_policy_for_part(tmp_path, "tablet"), WITHOUT_MODEL)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"hand__limits__stiffness_nm_rad": 4}, "stiffness_nm_rad = 5, not"),
        ({"hand__grasp__pinch_rad": [0, 0.7, 0.02, 0.312, 0.411, 0.02]}, "forefinger_2 at 0.835"),
    ],
)
def test_compatibility_robot_without_model_rejects_other_stiffness_or_pinch(
    changes, expected, tmp_path
):
    with pytest.raises(PolicyError, match=expected):
        create_controller(
            "pellets", write_edited_copy(WITHOUT_MODEL, tmp_path / "cell.yaml", **changes)
        )


PELLET = {"shape": "sphere", "diameter_m": 0.006, "mass_kg": 0.0002}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"part": "ball"}, "than the robot file's (sphere of 4 mm"),
        ({"part": PELLET | {"mass_kg": 0.0009}}, "0.9 g"),
        ({"part": PELLET | {"friction": 0.5}}, "friction 0.5"),
        ({"hand__grasp__gap_m": 0.003}, "separation pinch"),
        ({"hand__model__file": "longer.xml"}, "the model dlr-hand-ii"),
        ({"hand__model__thumb__size_m": [0.03, 0.022]}, "hand.model.thumb.size_m = "),
        ({"hand__limits__stiffness_nm_rad": 8}, "stiffness_nm_rad = 5, not"),
        ({"hand__grasp__pinch_rad": [0, 0.7, 0.02, 0.312, 0.411, 0.02]}, "forefinger_2 at 0.835"),
        ({"skin__pitch_m": 0.005}, "skin.pitch_m = 0.004, not 0.005"),
    ],
)
def test_real_mismatched_robot_is_rejected_before_run_starts(changes, expected, tmp_path, capsys):
    model = (BUNDLED_ROBOTS / "dlr-hand-ii.xml").read_text()
    (tmp_path / "longer.xml").write_text(model.replace('pos="0.075 0 0"', 'pos="0.08 0 0"'))
    robot, out = (
        write_edited_copy(BUNDLED_ROBOT, tmp_path / "cell.yaml", **changes),
        tmp_path / "trials",
    )
    assert main(["real", "--emulate", "--robot", str(robot), "--out", str(out)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line
    assert not out.exists()


def test_compatibility_accepts_rotated_mesh_and_rejects_scaled_mesh(tmp_path):
    policy, corners_m = write_policy_for_part(tmp_path, "m3-nut"), PARTS["m3-nut"].vertices_m
    (tmp_path / "nut.obj").write_text("".join(f"v {z} {x} {y}\n" for x, y, z in corners_m))
    part = {"shape": "mesh", "mesh": "nut.obj", "mass_kg": 0.0004, "friction": 0.9}
    robot = write_edited_copy(BUNDLED_ROBOT, tmp_path / "cell.yaml", part=part)
    assert main(["pinch", "--robot", str(robot)]) == 0
    assert create_controller(policy, robot)
    with pytest.raises(PolicyError, match="another part"):
        create_controller(policy, write_edited_copy(robot, part__mesh_scale=1.1))


def test_sim_without_robot_file_uses_part_from_policy_metadata(tmp_path):
    _, robot, _ = resolve_robot_and_policy(
        SimOptions(policy=str(write_policy_for_part(tmp_path, "tablet")))
    )
    assert (robot.part, robot.hand.grasp.gap_m) == (PARTS["tablet"], 0.003)
    options = SimOptions(task="regrasp", policy=str(tmp_path / "tablet.onnx"))
    # A mismatch between --task and the policy is not rejected here, but by a later check.
    assert resolve_robot_and_policy(options)[1].task == "regrasp"


def test_evaluate_policies_for_different_parts_requires_part_option(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    policy_paths = [str(write_policy_for_part(tmp_path, part)) for part in ("pellet", "ball")]
    command = ["evaluate", *policy_paths, "--episodes", "1", "--target", "1", "--json"]
    assert main(command) == 1
    assert "--part" in capsys.readouterr().err
    assert main([*command, "--part", "ball"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["part"] == result["compared"][0]["part"] == str(PARTS["ball"])


def test_load_simulation_config_robot_without_model_uses_its_stiffness(tmp_path):
    text = (Path(__file__).parents[3] / "examples/pellets-cell.yaml").read_text()
    assert "model:" not in text
    path = tmp_path / "stiff.yaml"
    path.write_text(text.replace("stiffness_nm_rad: 5.0", "stiffness_nm_rad: 4.5"))
    assert load_simulation_config(path).scene.hand.limits.stiffness_nm_rad == 4.5
