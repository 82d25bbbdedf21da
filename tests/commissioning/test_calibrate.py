import io
import itertools
import json
from contextlib import closing

import mujoco
import numpy as np
import pytest

from separation.cli.main import main
from separation.cli.terminal_operator import TerminalOperator
from separation.commissioning.orientation import compute_skin_moment, solve_orientation
from separation.commissioning.regrasp import compute_bar_and_workspace, find_contact_opening_m
from separation.hardware.drivers.registry import open_device
from separation.hardware.robot_config import load_robot
from separation.hardware.tactile.calibration import CalibrationError
from separation.hardware.tactile.layout import Orientation
from separation.sim_bridge.pellets.model import NOMINAL, build_model, load_bundled_hand
from tests.commissioning.cells import emulate_cell
from tests.hardware.drivers.bench import COUNT_M, skip_readings, wait_for_reading

ALL_ORIENTATIONS = [
    Orientation(quarter_turns=turns, mirror=mirror)
    for turns, mirror in itertools.product(range(4), (False, True))
]


@pytest.fixture
def calibrate(monkeypatch, capfd):
    """Return a function that runs `calibrate`, and asserts that no file's content was lost."""

    def run(cell, *options, on_prompt=lambda prompt: ""):
        def prompt_text(_, prompt):
            cell.world.apply_prompt(prompt)
            return on_prompt(prompt) or ""

        monkeypatch.setattr(
            TerminalOperator, "show_message", lambda _, prompt: cell.world.apply_prompt(prompt)
        )
        monkeypatch.setattr(TerminalOperator, "prompt_text", prompt_text)
        before = {path.read_bytes() for path in cell.path.parent.iterdir()}
        status = main(["calibrate", *options, "--robot", str(cell.path), "--json"])
        assert before <= {path.read_bytes() for path in cell.path.parent.iterdir()}
        printed = capfd.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def open_cell_device(cell, name):
    return closing(open_device(load_robot(cell.path), name, cell.path.parent))


def measure_signal(cell, name):
    with open_cell_device(cell, name) as sensor:
        skip_readings(sensor, 2)
        return next(iter(wait_for_reading(sensor).values()))


@pytest.mark.parametrize("assumed", ALL_ORIENTATIONS)
def test_solve_orientation_any_assumed_orientation_gives_true_one(assumed):
    for expected in ALL_ORIENTATIONS:
        directions = []
        for row, col in ((1, 3), (3, 2)):
            native = np.zeros(16)
            native[expected.transform_grid(np.arange(16).reshape(4, 4))[row, col]] = 1
            directions.append(compute_skin_moment(assumed.transform_grid(native.reshape(4, 4))))
        assert solve_orientation(np.array(directions), assumed) == expected


def test_skin_prompts_match_simulated_finger_axes():
    """Seen with the fingertip up, rows count towards the knuckle and columns to the right."""
    model = build_model(0)
    data = mujoco.MjData(model)
    data.qpos[:] = NOMINAL.fingers.compute_qpos(np.array(load_bundled_hand().grasp.pinch_rad))
    mujoco.mj_kinematics(model, data)
    cols, _, rows = data.geom("forefinger").xmat.reshape(3, 3).T
    to_tip = data.body(model.geom("forefinger").bodyid[0]).xmat.reshape(3, 3)[:, 0]
    gaze = data.geom("forefinger").xpos - data.geom("thumb").xpos
    assert rows @ to_tip < -0.9
    assert cols @ np.cross(gaze / np.linalg.norm(gaze), to_tip) > 0.9


@pytest.mark.parametrize("directions", [[[1, 0], [1, 0.1]], [[1, 1], [-1, 1]]])
def test_solve_orientation_ambiguous_touches_raise(directions):
    with pytest.raises(CalibrationError, match="right angles"):
        solve_orientation(np.array(directions, float), Orientation())


def test_calibrate_and_tare_rotated_skin_gives_true_newtons(tmp_path, calibrate):
    with emulate_cell("pellets", tmp_path, only=["skin"]) as cell:
        cell.content["skin"]["driver"]["calibration"] = "lost.yaml"
        cell.save()
        cell.skin.patch = cell.skin.patch.model_copy(update={"quarter_turns": 2, "mirror": True})
        # Pairs of (mass in g, taxel). The 900 g weight saturates its taxel.
        weights = iter([(100, (0, 0)), (900, (1, 1)), (150, (2, 3))])

        def on_prompt(prompt):
            if "known weight" in prompt and (weight := next(weights, None)):
                cell.world.taxels_n[weight[1]] = weight[0] * 9.81e-3
                return f"{weight[0]} g"
            return ""

        calibrate(cell, "skin", on_prompt=on_prompt)
        cell.world.taxels_n = forces_n = np.linspace(0, 2, 16).reshape(4, 4)
        np.testing.assert_allclose(measure_signal(cell, "skin"), forces_n, atol=0.02)

        cell.skin._baseline_counts += 12
        calibrate(cell, "skin", "--tare")
        cell.world.taxels_n = forces_n
        np.testing.assert_allclose(measure_signal(cell, "skin"), forces_n, atol=0.02)
        assert len(list(tmp_path.glob("skin-*.yaml"))) == len(list(tmp_path.glob("*before*"))) == 2


def test_calibrate_and_tare_rotated_gel_gives_true_metres(tmp_path, calibrate):
    with emulate_cell("regrasp-2f85", tmp_path, only=["gel"]) as cell:
        cell.gel.mounting = Orientation(quarter_turns=3, mirror=True)
        assert "give it as --marker-pitch-m" in calibrate(cell, "gel")
        calibrate(cell, "gel", "--marker-pitch-m", "0.002")
        assert load_robot(cell.path).gel.driver["orientation"] == cell.gel.mounting.model_dump()
        cell.gel._rest_px += (3, -2)
        calibrate(cell, "gel", "--tare")
        cell.world.shear_m = shear_m = np.linspace(-3e-4, 4e-4, 96).reshape(8, 6, 2)
        np.testing.assert_allclose(measure_signal(cell, "gel"), shear_m, atol=1e-5)


def test_calibrate_cell_measures_bar_without_commanding_arm(tmp_path, calibrate):
    positions_m = {
        "table": (0.3, 0.3, 0.05),
        "tail": (0.3, 0.2, 0.064),
        "head": (0.432, 0.376, 0.066),
    }
    with emulate_cell("regrasp-2f85", tmp_path) as cell:
        cell.world.bar_m, open_m = 92.2 * COUNT_M, cell.world.at["gripper"][0]

        def on_prompt(prompt):
            assert not cell.arm.script.running
            assert cell.gripper.write_count == 0
            for word, position_m in positions_m.items():
                if word in prompt:
                    cell.world.at["arm"] = np.array(position_m)

        assert "arm.bar.axis" in calibrate(cell, "cell", on_prompt=on_prompt)["changes"]
    robot = load_robot(cell.path)
    assert robot.arm.bar.axis == pytest.approx((0.6, 0.8))
    assert robot.arm.bar.tool_yaw_deg == pytest.approx(np.degrees(np.arctan2(0.6, 0.8)), abs=0.1)
    assert robot.arm.bar.centre_m == pytest.approx((0.366, 0.288, 0.065))
    assert robot.arm.limits.lower_m[2] == pytest.approx(0.051)
    assert "read_only" not in robot.arm.driver
    assert robot.gripper.limits.contact_opening_m == pytest.approx(92 * COUNT_M)
    assert cell.world.history["arm"] == []
    assert cell.world.bar_m - np.min(cell.world.history["gripper"]) < 3 * COUNT_M
    assert cell.world.at["gripper"] == pytest.approx([open_m])


def test_find_contact_without_shear_raises_at_stall_and_reopens(tmp_path):
    with emulate_cell("regrasp-2f85", tmp_path, only=["gripper", "gel"]) as cell:
        # Start near the opening at which the gripper stalls.
        cell.world.at["gripper"][0] = cell.gripper._motor_m = 73 * COUNT_M
        with open_cell_device(cell, "gripper") as gripper, open_cell_device(cell, "gel") as gel:
            skip_readings(gripper), skip_readings(gel)
            with pytest.raises(CalibrationError, match="detected no contact"):
                find_contact_opening_m(gripper, gel, load_robot(cell.path).gripper)
        assert np.min(cell.world.history["gripper"]) > 65 * COUNT_M
        assert cell.world.at["gripper"] == pytest.approx([73 * COUNT_M], abs=COUNT_M / 2)


@pytest.mark.parametrize(
    ("head_m", "table_m", "words"),
    [
        ((0.1, 0, 0.1), 0, "100 mm apart"),
        ((0.22, 0, 0.11), 0, "10 mm in height"),
        ((0.22, 0, 0.1), 0.1, "on the table"),
    ],
)
def test_compute_bar_and_workspace_invalid_positions_raise(head_m, table_m, words):
    with pytest.raises(CalibrationError, match=words):
        compute_bar_and_workspace(table_m, np.array([0, 0, 0.1]), np.array(head_m), 0.102)


def test_calibrate_failure_changes_no_file(tmp_path, calibrate):
    with emulate_cell("pellets", tmp_path) as cell:
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        assert "No weight was measured" in calibrate(cell, "skin")
        assert "gel.driver.name" in calibrate(cell, "gel")
        assert "has no cell calibration" in calibrate(cell, "cell")
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_prompt_mass_repeats_until_input_is_valid(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("1,000\nnan\n-5\n2 kg\n20,5 G\n\n"))
    assert [TerminalOperator().prompt_mass_g("Mass?") for _ in range(2)] == [20.5, None]


def test_activate_runs_once_and_only_on_request(tmp_path, capfd):
    with emulate_cell("regrasp-2f85", tmp_path, only=["gripper"]) as cell:
        cell.gripper.simulate_power_cycle()
        for swept in (True, False):
            assert main(["activate", "--robot", str(cell.path), "--json"]) == 0
            assert json.loads(capfd.readouterr().out)["swept"] is swept
        assert cell.gripper.activation_count == 1
