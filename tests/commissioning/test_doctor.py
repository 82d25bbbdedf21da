"""`separation doctor` on emulated cells with injected faults. It must never send a command."""

import itertools
import json
import time
from contextlib import closing

import numpy as np
import pytest

from separation.cli.main import main
from separation.cli.terminal_operator import TerminalOperator
from separation.commissioning import device_checks
from separation.commissioning.device_checks import check_rate
from separation.core.config import dump_yaml, read_yaml
from separation.hardware import lift, signals
from separation.hardware.devices import Reading
from separation.hardware.drivers.gelsight import GelSight
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.tactile.layout import Patch
from separation.sim_bridge.emulators.pty import PseudoTerminal
from tests.commissioning.cells import SQUEEZE_RAD, Hand, emulate_cell, write_policy


@pytest.fixture
def doctor(capfd, monkeypatch):
    def run(cell, *options):
        monkeypatch.setattr(
            TerminalOperator, "show_message", lambda _, prompt: cell.world.apply_prompt(prompt)
        )
        status = main(["doctor", "--robot", str(cell.save()), "--json", *options])
        result = json.loads(capfd.readouterr().out)
        assert cell.world.history == {"arm": [], "gripper": []}
        assert not cell.path.with_name("sent.npy").exists()
        assert not hasattr(cell, "gripper") or cell.gripper.write_count == 0
        messages = {"ok": {}, "warning": {}, "problem": {}}
        for finding in result["findings"]:
            assert "\n" not in finding["message"]
            texts, subject = messages[finding["status"]], finding["subject"]
            texts[subject] = f"{texts.get(subject, '')} {finding['message']}".strip()
        assert (status, result["ok"]) == ((1, False) if messages["problem"] else (0, True))
        return messages

    return run


@pytest.fixture
def hand(tmp_path):
    with emulate_cell("pellets", tmp_path) as cell:
        yield cell


@pytest.fixture
def arm(tmp_path):
    with emulate_cell("regrasp-2f85", tmp_path) as cell:
        yield cell


def assert_only_problem(messages, subject, *words):
    assert list(messages["problem"]) == [subject], messages
    assert all(word in messages["problem"][subject] for word in words), messages


def update_calibration_file(cell, section, **keys):
    path = cell.path.parent / cell.content[section]["driver"]["calibration"]
    path.write_text(dump_yaml(read_yaml(path, "robot file") | keys))


@pytest.mark.parametrize("name", ["hand", "arm"])
def test_doctor_healthy_cell_passes_all_checks(name, doctor, request):
    cell = request.getfixturevalue(name)
    messages = doctor(cell, "--touch")
    assert (messages["problem"], messages["warning"]) == ({}, {})
    assert set(messages["ok"]) == {"policy", *cell.content} - {
        "version",
        "task",
        "part",
        "timeouts",
    }
    assert "within what it saw" in messages["ok"]["policy"]


def test_doctor_text_output_names_skipped_checks(hand, capfd):
    assert main(["doctor", "--robot", str(hand.path)]) == 0
    printed = capfd.readouterr().out
    assert "--touch" in printed
    assert printed.endswith("No problems found.\n")


def test_doctor_missing_port_still_checks_other_devices(arm, doctor):
    arm.content["gripper"]["driver"]["port"] = "absent"
    messages = doctor(arm)
    assert_only_problem(messages, "gripper", "Cannot open", "absent", "/dev/serial/by-id")
    assert {"arm", "gel", "policy"} <= set(messages["ok"])


def test_doctor_port_of_other_device_is_problem(hand, doctor, tmp_path):
    with closing(PseudoTerminal(tmp_path / "other")) as other:
        hand.content["skin"]["driver"] |= {"port": "other", "calibration": None}
        assert_only_problem(doctor(hand), "skin", "sends nothing", "that the port is the skin's")
        assert other.read(0) == b""


def test_doctor_calibration_of_other_skin_is_problem(hand, doctor):
    update_calibration_file(hand, "skin", sensor="USB adapter THUMB")
    messages = doctor(hand)
    assert_only_problem(messages, "skin", "calibrates USB adapter THUMB", "separation calibrate")
    assert "hand" in messages["ok"]


def test_doctor_swapped_skin_film_is_problem(hand, doctor):
    hand.skin._baseline_counts = hand.skin._baseline_counts[::-1].copy()
    assert "swapped" in doctor(hand)["problem"]["skin"]


def test_doctor_wrong_skin_patch_is_problem(hand, doctor, monkeypatch):
    monkeypatch.setattr("separation.commissioning.orientation.TOUCH_TIMEOUT_S", 0.3)
    hand.skin.patch = Patch(first_row=8, first_col=20)
    assert_only_problem(doctor(hand, "--touch"), "skin", "No taxel responded", "swapped", "patch")


@pytest.mark.parametrize(
    ("wiring", "words"), [({"quarter_turns": 3}, "rotated by 180°"), ({"mirror": True}, "mirrored")]
)
def test_doctor_rotated_skin_is_problem(hand, doctor, wiring, words):
    hand.skin.patch = hand.skin.patch.model_copy(update=wiring)
    assert_only_problem(doctor(hand, "--touch"), "skin", f"reads {words}.", "calibrate skin")


def test_doctor_rotated_gel_is_problem(arm, doctor):
    arm.gel.mounting = arm.gel.mounting.model_copy(update={"quarter_turns": 3})
    assert_only_problem(doctor(arm, "--touch"), "gel", "rotated by 180°", "calibrate gel")


def test_doctor_touch_finds_dead_taxel(hand, doctor):
    hand.skin.dead_taxels = [(2, 1)]
    assert_only_problem(doctor(hand, "--touch"), "skin", "(row 2, column 1) is dead", "connector")


def test_doctor_finds_dead_taxel_among_noisy_ones_without_touch(hand, doctor, monkeypatch):
    monkeypatch.setattr(device_checks, "MIN_READINGS", 40)
    hand.world.skin_noise_n, hand.skin.dead_taxels = 0.025, [(0, 3)]
    assert_only_problem(doctor(hand), "skin", "(row 0, column 3)", "probably dead", "connector")


def test_doctor_reports_slow_camera_inactive_gripper_and_wrong_pose_together(arm, doctor):
    arm.gel.rate_hz = 10
    arm.gripper.simulate_power_cycle()
    arm.world.at["arm"][2], arm.world.pitch_rad = 0.4, np.radians(160)
    messages = doctor(arm)
    assert set(messages["problem"]) == {"gel", "gripper", "arm", "tool"}
    assert "too slow" in messages["problem"]["gel"]
    assert "USB port" in messages["problem"]["gel"]
    assert "separation activate" in messages["problem"]["gripper"]
    assert "outside the workspace" in messages["problem"]["arm"]
    assert "20° from straight down" in messages["problem"]["tool"]


def test_check_rate_18_hz_is_accepted_only_for_gel():
    robot, readings = load_bundled_robot("regrasp"), [Reading(n / 18, {}) for n in range(18)]
    assert check_rate(robot, "gel", readings).status == "ok"
    assert check_rate(robot, "gripper", readings).status == "problem"


def test_doctor_stale_gel_frames_at_normal_rate_is_problem(arm, doctor, monkeypatch):
    accept_frame = GelSight._process_image
    monkeypatch.setattr(
        GelSight,
        "_process_image",
        lambda gel, stamp_s, image: accept_frame(gel, stamp_s - 0.5, image),
    )
    arm.content["timeouts"] = {"reading_s": 0.5}
    messages = doctor(arm)
    assert_only_problem(messages, "gel", "ms old, which is over timeouts.reading_s = 0.5")
    assert "It sends readings at" in messages["ok"]["gel"]


@pytest.mark.parametrize(("age_s", "status"), [(0.1, "ok"), (0.13, "warning"), (0.16, "problem")])
def test_check_reading_age_near_timeout_warns_and_above_is_problem(age_s, status):
    assert (
        device_checks.check_reading_age(load_bundled_robot("regrasp"), "gel", age_s).status
        == status
    )


def test_doctor_hand_reading_jump_is_problem(hand, doctor, monkeypatch):
    offsets_rad = itertools.cycle([0.0, 0.0, 0.9])

    def read_with_jumps(_):
        return Reading(time.monotonic(), {signals.HAND_JOINTS: SQUEEZE_RAD + next(offsets_rad)})

    monkeypatch.setattr(Hand, "read", read_with_jumps)
    assert_only_problem(doctor(hand), "hand", "impossible reading")


def test_doctor_stale_skin_calibration_is_reported(hand, doctor):
    update_calibration_file(hand, "skin", date="2020-01-01")
    hand.world.taxels_n[1, 2] = 0.1
    messages = doctor(hand)
    assert_only_problem(messages, "skin", "(row 1, column 2)", "stale", "--tare")
    assert "days old. Run separation calibrate skin" in messages["warning"]["skin"]


def test_doctor_gel_drift_outside_training_range_is_problem(arm, doctor, tmp_path):
    arm.world.shear_m[3, 4, 1] = 2e-4
    narrow = np.full((11, 8, 6, 2), 1e-4)
    write_policy(tmp_path / "narrow.onnx", "regrasp", {lift.SHEAR_SAMPLES: (-narrow, narrow)})
    problems = doctor(arm, "--policy", str(tmp_path / "narrow.onnx"))["problem"]
    assert "calibrate gel --tare" in problems["gel"]
    assert "row 3, column 4" in problems["policy"]
    assert "narrow saw in training" in problems["policy"]


def test_doctor_readings_and_grasp_outside_training_range_are_reported(hand, doctor):
    hand.world.taxels_n[0, 1] = 2.5
    hand.content["hand"]["driver"]["joints_rad"][4] += 0.5
    hand.content["hand"]["grasp"]["squeeze_rad"][1] += 0.5
    messages = doctor(hand)
    assert "row 0, column 1 is 2.5" in messages["problem"]["policy"].replace("2.49", "2.5")
    assert "squeeze of forefinger_2" in messages["problem"]["policy"]
    assert "Joint thumb_2" in messages["warning"]["policy"]


def test_doctor_matches_joints_by_name(hand, doctor):
    section = hand.content["hand"]
    for table in (section, section["limits"], section["grasp"], section["driver"]):
        table |= {key: value[::-1] for key, value in table.items() if isinstance(value, list)}
    messages = doctor(hand)
    assert "policy" not in messages["problem"] | messages["warning"]


def test_doctor_hand_reporting_degrees_is_problem(hand, doctor):
    hand.content["hand"]["driver"]["joints_rad"] = np.degrees(SQUEEZE_RAD).tolist()
    messages = doctor(hand)
    assert_only_problem(messages, "hand", "outside its range")
    assert "unit" in messages["warning"]["policy"]


@pytest.mark.parametrize(
    ("task", "ranges", "words"),
    [
        ("regrasp", {}, "for the task regrasp"),
        ("pellets", {signals.SKIN_TAXELS: (np.zeros((8, 8)),) * 2}, "(8, 8)"),
        ("pellets", {signals.CONTACT_MAP: (np.zeros((9, 9)),) * 2}, "ground truth"),
    ],
)
def test_doctor_incompatible_policy_is_problem(hand, doctor, tmp_path, task, ranges, words):
    write_policy(tmp_path / "policy.onnx", task, ranges)
    assert_only_problem(doctor(hand), "policy", words)
