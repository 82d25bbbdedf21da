"""`separation pinch`: grasp poses from a model file, and errors for invalid robot files."""

import json

import numpy as np
import pytest

from separation.cli.main import main
from separation.core.config import read_yaml
from separation.hardware.robot_config import BUNDLED_ROBOTS, load_bundled_robot, load_robot
from separation.sim_bridge.pellets.scene import embed_model_files, load_simulation_config
from tests.hands import copy_small_hand, write_edited_copy
from tests.sim_bridge.pellets.test_physics import create_pinching_plant

# The example hand in MJCF, with angles in degrees, masses from geoms, a site and a wrist.
MJCF = """<mujoco>
  <asset><mesh file="left-behind.stl"/></asset>
  <default><geom type="capsule" size="0.008"/></default>
  <worldbody><body pos="1 2 3" euler="10 20 30"><joint name="wrist"/><geom size="0.02 0.02"/>
    <body pos="0.03 0 0"><joint name="thumb_bend" axis="0 -1 0" range="-22.9183 68.7549"/>
      <geom fromto="0 0 0 0 0 0.04"/><geom type="mesh" mesh="left-behind" density="0"/>
      <body pos="0 0 0.04"><joint name="thumb_curl" axis="0 -1 0" range="-57.2958 57.2958"/>
        <geom fromto="0 0 0 0 0 0.02"/>
        <body pos="0 0 0.02"><joint name="thumb_follow" axis="0 -1 0"/>
          <geom fromto="0 0 0 0 0 0.04"/><site name="thumb_pad" pos="-0.008 0 0.03"/>
    </body></body></body>
    <body pos="-0.03 0 0"><geom fromto="0 0 0 0 0 0.06"/>
      <joint name="index_spread" axis="1 0 0" range="-28.6479 28.6479"/>
      <joint name="index_bend" axis="0 1 0" range="-22.9183 68.7549"/>
      <body name="index_tip" pos="0 0 0.06"><geom fromto="0 0 0 0 0 0.04"/>
        <joint name="index_curl" axis="0 1 0" range="-57.2958 57.2958"/>
    </body></body>
  </body></worldbody>
  <equality><joint joint1="thumb_curl" joint2="thumb_follow" polycoef="0 2 0 0 0"/></equality>
  <actuator><position joint="wrist"/></actuator>
</mujoco>"""


def run_pinch(path):
    assert main(["pinch", "--robot", str(path)]) == 0
    return load_robot(path).hand


@pytest.fixture(scope="module")
def robot_file(tmp_path_factory):
    run_pinch(path := copy_small_hand(tmp_path_factory.mktemp("hand")))
    return path


def test_pinch_pose_matches_planar_kinematics(robot_file):
    spread, bend, curl, thumb_bend, thumb_curl = load_robot(robot_file).hand.grasp.pinch_rad
    # In the fingers' plane, z is real and x imaginary, so a rotation about y is a multiplication.
    index = np.exp(1j * np.cumsum([bend, curl]))
    thumb = np.exp(-1j * np.cumsum([thumb_bend, thumb_curl, thumb_curl / 2]))
    index_face = -0.03j + index @ [0.06, 0.03 + 0.008j]
    thumb_face = 0.03j + thumb @ [0.04, 0.02, 0.03 - 0.008j]
    assert (spread, np.angle(thumb[-1] / index[-1])) == pytest.approx((0, 0), abs=2e-3)
    assert (thumb_face - index_face) / index[-1] == pytest.approx(0.006j, abs=1e-4)


def test_pinch_squeeze_pose_gives_default_force(robot_file):
    plant = create_pinching_plant([(0, 0)], sim_config=load_simulation_config(robot_file))
    assert plant.compute_contacts().force_n[0, 0] == pytest.approx(1.5, rel=0.1)


def test_pinch_mjcf_and_urdf_give_same_grasp_in_any_joint_order(robot_file, tmp_path):
    expected_hand = load_robot(robot_file).hand
    (tmp_path / "hand.xml").write_text(MJCF)
    names = list(expected_hand.joint_names[::-1])
    hand = run_pinch(
        copy_small_hand(tmp_path, hand__model__file="hand.xml", hand__joint_names=names)
    )
    assert hand.limits.upper_rad[::-1] == expected_hand.limits.upper_rad
    for pose in ("open_rad", "pinch_rad", "squeeze_rad"):
        assert getattr(hand.grasp, pose)[::-1] == pytest.approx(
            getattr(expected_hand.grasp, pose), abs=2e-3
        )


def test_pinch_other_part_shifts_pose_and_keeps_backup(tmp_path, capsys):
    path = write_edited_copy(BUNDLED_ROBOTS / "pellets.yaml", tmp_path / "cell.yaml", part="Tablet")
    before = path.read_text()
    assert main(["pinch", "--robot", str(path), "--json"]) == 0
    result, grasp = json.loads(capsys.readouterr().out), load_robot(path).hand.grasp
    assert (tmp_path / result["previous"]).read_text() == before
    assert grasp.gap_m == 0.003
    moved_rad = np.subtract(grasp.pinch_rad, load_bundled_robot("pellets").hand.grasp.pinch_rad)
    assert 0.005 < np.abs(moved_rad).max() < 0.03


def test_pinch_without_model_uses_configured_stiffness(tmp_path):
    def compute_squeeze_rad(stiffness):
        changes = {"hand__model": None, "hand__limits__stiffness_nm_rad": stiffness}
        hand = run_pinch(
            write_edited_copy(BUNDLED_ROBOTS / "pellets.yaml", tmp_path / "cell.yaml", **changes)
        )
        assert hand.model is None
        return hand.grasp.squeeze_rad[1] - hand.grasp.pinch_rad[1]

    # The torque is equal, so the deflection scales with the series compliance of the controller's
    # spring and the parasitic spring.
    assert compute_squeeze_rad(15) / compute_squeeze_rad(5) == pytest.approx(
        (1 / 15 + 1 / 25) / (1 / 5 + 1 / 25), rel=0.02
    )


def test_embed_model_files_copy_of_bundled_model_equals_bundled_robot(tmp_path):
    (tmp_path / "mine.xml").write_bytes((BUNDLED_ROBOTS / "dlr-hand-ii.xml").read_bytes())
    path = write_edited_copy(
        BUNDLED_ROBOTS / "pellets.yaml", tmp_path / "a.yaml", hand__model__file="mine.xml"
    )
    assert embed_model_files(load_robot(path)) == load_bundled_robot("pellets")


JOINTS = ["index_spread", "index_bend", "index_curl", "thumb_bend"]
BALL = {"shape": "sphere", "mass_kg": 0.001}


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"hand__model__thumb__normal": [0, 1, 0]}, "cannot face each other 6 mm apart: at best"),
        ({"hand__joint_names": [*JOINTS, "Thumb_Curl"]}, "no joint 'Thumb_Curl'"),
        ({"hand__joint_names": JOINTS[:3]}, "None of hand.joint_names moves the pad on thumb_pad"),
        ({"hand__joint_names": [*JOINTS, "thumb_curl", "thumb_follow"]}, "couples thumb_follow"),
        ({"hand__joint_names": [*JOINTS, "thumb_bend"]}, "a name twice"),
        ({"hand__model__thumb__frame": "thumb_pda"}, "choose from thumb_pad"),
        ({"hand__model__thumb__frame": "index_tip"}, "two fingers"),
        ({"hand__model__thumb__size_m": [22, 20]}, "look like millimetres"),
        ({"hand__model__thumb__to_tip": [1, 0, 0]}, "right angle"),
        ({"hand__model__file": "gone.urdf"}, "There is no model file"),
        ({"hand__model__file": "small-hand.yaml"}, "to .mjcf, .xml or .urdf"),
        ({"hand__model__file": "cut.urdf"}, "MuJoCo cannot load"),
        ({"hand__model__file": "nan.urdf"}, "not finite"),
        ({"hand__model__file": "mm.urdf"}, "seem to be in millimetres"),
        ({"hand__limits__max_torque_nm": 0.05}, "max_torque_nm is 0.05"),
        ({"skin__cols": 8}, "forefinger's pad is 22×18 mm"),
        ({"part": BALL | {"diameter_m": 0.012}}, "too large for pads of 22×18 mm"),
        ({"part": BALL | {"diameter_m": 6}}, "looks like millimetres"),
        ({"part": BALL | {"diameter_m": 0.001}}, "too thin"),
        ({"part": BALL | {"diameter_m": 0.006, "mass_kg": 0.2}}, "in kilograms"),
        ({"part": BALL | {"diameter_m": 0.008, "friction": 0.001}}, "keeps losing its parts"),
        ({"part": BALL | {"shape": "cylinder", "diameter_m": 0.006}}, "needs length_m"),
        ({"part": {"shape": "mesh", "mesh": "mm.obj", "mass_kg": 1e-4}}, "mesh_scale to 0.001"),
        ({"part": "nut"}, "m3-nut"),
    ],
)
def test_pinch_invalid_robot_file_exits_with_one_line_error_and_no_write(
    changes, expected_text, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("separation.sim_bridge.pellets.pinch.START_POSE_COUNT", 2)
    monkeypatch.chdir(tmp_path)  # MuJoCo may write a log file to the working directory.
    path = copy_small_hand(tmp_path, **changes)
    urdf = (tmp_path / "small-hand.urdf").read_text()
    (tmp_path / "mm.urdf").write_text(urdf.replace('xyz="0 0 0.06"', 'xyz="0 0 60"'))
    (tmp_path / "nan.urdf").write_text(urdf.replace('xyz="0 0 0.06"', 'xyz="0 0 nan"'))
    (tmp_path / "cut.urdf").write_text(urdf[:900])
    (tmp_path / "mm.obj").write_text("v 0 0 0\nv 5 0 0\nv 0 5 0\nv 0 0 5\n")
    before = path.read_text()
    assert main(["pinch", "--robot", str(path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_text in line
    assert path.read_text() == before


def test_grasps_missing_or_wrong_grasp_error_names_pinch_command(robot_file, tmp_path, capsys):
    grasp = read_yaml(robot_file, "robot file")["hand"]["grasp"]
    wrong = write_edited_copy(
        robot_file, robot_file.with_stem("wrong"), hand__grasp__pinch_rad=grasp["open_rad"]
    )
    for path in (copy_small_hand(tmp_path), wrong):
        assert main(["grasps", "--robot", str(path)]) == 1
        assert "separation pinch --robot" in capsys.readouterr().err


def test_numeric_joint_names_give_same_grasp(robot_file, tmp_path):
    path, expected = (
        copy_small_hand(tmp_path, hand__joint_names=list(range(5))),
        load_robot(robot_file),
    )
    urdf = (tmp_path / "small-hand.urdf").read_text()
    for index, name in enumerate(expected.hand.joint_names):
        urdf = urdf.replace(f'"{name}"', f'"{index}"')
    (tmp_path / "small-hand.urdf").write_text(urdf)
    hand = run_pinch(path)
    assert (hand.joint_names, hand.grasp) == (tuple("01234"), expected.hand.grasp)


def test_follower_range_narrows_limits_and_rejects_grasp(robot_file, tmp_path, capsys):
    urdf = robot_file.with_suffix(".urdf").read_text()
    head, tail = urdf.split('name="thumb_follow"')

    def write_robot(lower_rad):
        limit = tail.replace('lower="-0.5"', f'lower="{lower_rad}"', 1)
        (tmp_path / "small-hand.urdf").write_text(f'{head}name="thumb_follow"{limit}')
        return write_edited_copy(robot_file, tmp_path / "robot.yaml")

    assert embed_model_files(load_robot(write_robot(-0.3))).hand.limits.lower_rad[
        -1
    ] == pytest.approx(-0.6)
    assert main(["grasps", "--robot", str(write_robot(-0.05))]) == 1
    assert "but the model allows -0.1 to 1 rad" in capsys.readouterr().err
