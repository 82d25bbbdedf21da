import threading
from contextlib import ExitStack, closing

import pytest

from separation.hardware import signals
from separation.hardware.drivers.registry import list_calibration_files, open_device
from separation.hardware.robot_config import RobotConfig, load_bundled_robot
from separation.sim_bridge.emulators.registry import build_emulators
from tests.hardware.drivers.bench import KinematicWorld, wait_for_reading, with_drivers


def load_relaxed_timeout_robot(name):
    return RobotConfig.parse(
        load_bundled_robot(name).model_dump() | {"timeouts": {"reading_s": 1.0}}, name
    )


def test_build_emulators_concurrent_cells_have_separate_calibrations(tmp_path):
    with ExitStack() as stack:
        files = []
        for height_m in (0.2, 0.3):
            world, robot = KinematicWorld(), load_relaxed_timeout_robot("regrasp-2f85")
            world.at["arm"][2] = height_m
            emulators = build_emulators(robot, world, threading.Lock(), tmp_path)
            drivers = {
                name: stack.enter_context(emulator).driver for name, emulator in emulators.items()
            }
            robot, measured = with_drivers(robot, **drivers), {}
            for name in drivers:
                device = stack.enter_context(closing(open_device(robot, name, tmp_path)))
                measured |= wait_for_reading(device)
            assert measured[signals.ARM_POSE][2] == pytest.approx(height_m)
            assert measured.keys() >= {signals.GEL_SHEAR, signals.GRIPPER_JOINTS}
            files += list_calibration_files(robot, tmp_path)
    assert sorted(files) == sorted(tmp_path.iterdir())
    assert len(files) == 2


def test_build_emulators_forwards_tuning_keys_but_not_addresses(tmp_path):
    robot = with_drivers(
        load_bundled_robot("regrasp-2f85"),
        gripper={"name": "robotiq_urcap", "host": "192.0.2.1", "force_limit_n": 30},
        arm={"name": "lab.arms:Arm", "gain": "high"},
    )
    emulators = build_emulators(robot, KinematicWorld(), threading.Lock(), tmp_path)
    with emulators["gripper"] as gripper, emulators["arm"] as arm:
        assert gripper.host.startswith("127.")
        expected = {"name": "robotiq_urcap", "host": gripper.host, "force_limit_n": 30}
        assert gripper.driver == expected | {"timeout_s": 0.125}
        assert arm.driver == {"name": "ur", "host": arm.host, "timeout_s": 0.125}


def test_build_emulators_skips_hand(tmp_path):
    emulators = build_emulators(
        load_bundled_robot("pellets"), KinematicWorld(), threading.Lock(), tmp_path
    )
    assert list(emulators) == ["skin"]
