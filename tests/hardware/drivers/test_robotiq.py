from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import serial
from pyrobotiqgripper import RobotiqGripper

from separation.cli.main import main
from separation.core.errors import ConfigError, DeviceError
from separation.hardware import signals
from separation.hardware.drivers.registry import open_device
from separation.hardware.drivers.robotiq import activate_gripper
from separation.hardware.drivers.robotiq_registers import Command, Status
from separation.hardware.robot_config import load_bundled_robot
from separation.sim_bridge.emulators.pty import PseudoTerminal
from separation.sim_bridge.emulators.robotiq_modbus import RobotiqModbusEmulator, append_crc
from separation.sim_bridge.emulators.robotiq_urcap import RobotiqUrcapEmulator
from tests.hardware.drivers import bench
from tests.hardware.drivers.bench import (
    create_emulator,
    open_driver,
    skip_readings,
    wait_for_fault,
    wait_for_reading,
    wait_until,
)

COUNT_M = bench.COUNT_M
GRIP_M = bench.OBJECT_M - 0.002
from_hex = bytes.fromhex

# Example frames from chapter 4 of the gripper's manual.
RESET = from_hex("09 10 03 E8 00 03 06 00 00 00 00 00 00 73 30")
ACTIVATE = from_hex("09 10 03 E8 00 03 06 01 00 00 00 00 00 72 E1")
CLOSE = from_hex("09 10 03 E8 00 03 06 09 00 00 FF FF FF 42 29")
OPEN = from_hex("09 10 03 E8 00 03 06 09 00 00 00 FF FF 72 19")
WRITTEN = from_hex("09 10 03 E8 00 03 01 30")
POLL = from_hex("09 03 07 D0 00 01 85 CF")
BUSY, DONE = from_hex("09 03 02 11 00 55 D5"), from_hex("09 03 02 31 00 4C 15")
STATUS = from_hex("09 04 07 D0 00 03 B1 CE")
HOLDING = from_hex("09 04 06 B9 00 00 FF BD 00 5C 9A")

both_transports = pytest.mark.parametrize(
    "emulator_class", [RobotiqModbusEmulator, RobotiqUrcapEmulator]
)


def create_gripping_emulator(emulator_class):
    return create_emulator(emulator_class, bench.KinematicWorld(GRIP_M))


def move_gripper(gripper, opening_m):
    gripper.target()
    gripper.send(np.array([opening_m]))
    wait_until(
        lambda: abs(wait_for_reading(gripper)[signals.GRIPPER_JOINTS][0] - opening_m) <= COUNT_M / 2
    )


class RecordingEmulator(RobotiqModbusEmulator):
    """Records every byte that the driver sends."""

    received_bytes = b""

    def _open_endpoint(self):
        super()._open_endpoint()
        read = self._terminal.read

        def read_and_record(timeout_s):
            self.received_bytes += (data := read(timeout_s))
            return data

        self._terminal.read = read_and_record


def test_modbus_driver_requests_match_manual():
    with (
        create_emulator(RecordingEmulator, active=False) as device,
        open_driver(device, force_limit_n=235, closed_count=255) as gripper,
    ):
        assert gripper.activate()
        for opening_m, frame in [(0.0, CLOSE), (0.1, OPEN)]:
            wait_for_reading(gripper)
            gripper.target()
            gripper.send(np.array([opening_m]))
            wait_until(lambda frame=frame: frame in device.received_bytes)
    assert device.received_bytes.startswith(STATUS)
    assert device.received_bytes.replace(STATUS, b"") == RESET + ACTIVATE + CLOSE + OPEN


def test_modbus_driver_decodes_manual_status_frame(tmp_path):
    driver = {"name": "robotiq_modbus", "port": "line", "timeout_s": bench.RELAXED_TIMEOUT_S}
    with (
        closing(PseudoTerminal(tmp_path / "line")) as line,
        closing(open_device(bench.build_robot("gripper", driver), "gripper", tmp_path)) as gripper,
    ):
        assert line.read(20.0) == STATUS
        line.write(HOLDING)
        opening_m, _ = wait_until(gripper.read).signals[signals.GRIPPER_JOINTS]
        assert opening_m == pytest.approx((230 - 189) * COUNT_M)
        assert gripper.target() == [0.0]


def test_register_encoding_matches_manual():
    assert Status.from_registers([0x3900, 0x00FF, 0x0E0A]) == Status(
        state=3, go=True, object_status=0, fault=0, requested_position=255, position=14
    )
    status = Status(
        state=3, go=True, object_status=2, fault=0, requested_position=255, position=189
    )
    assert np.array(status.to_registers(), ">u2").tobytes() == HOLDING[3:-2]
    assert Command.from_registers([0x0900, 0x00E6, 0x3CC8]) == Command(
        activate=True, go=True, position=230, speed=60, force=200
    )


def test_modbus_emulator_replies_match_manual_and_bad_crc_is_ignored():
    with (
        create_emulator(RobotiqModbusEmulator, active=False) as device,
        serial.Serial(str(device.port), timeout=20) as line,
    ):

        def send_request(request, size):
            line.write(request)
            return line.read(size)

        assert send_request(RESET, 8) == WRITTEN
        assert send_request(ACTIVATE + POLL, 15) == WRITTEN + BUSY
        wait_until(lambda: send_request(POLL, 7) == DONE)
        assert send_request(CLOSE[:-1] + b"\x00" + POLL, 7) == DONE
        assert device.write_count == 2


def test_modbus_emulator_works_with_pyrobotiqgripper():
    with create_emulator(RobotiqModbusEmulator, active=False) as device:
        client = RobotiqGripper(com_port=str(device.port))
        client.activate()
        client.close(force=0)
        wait_until(lambda: client.status()["gOBJ"] == 2)
        assert 0.015 < device.world.at["gripper"][0] <= bench.OBJECT_M - 20 / bench.STIFFNESS_N_M
        client.open()
        wait_until(lambda: client.position() == 3)
        client.disconnect()
        assert device.activation_count == 1


@both_transports
def test_driver_restart_stop_and_activate_keep_grip(emulator_class):
    with create_gripping_emulator(emulator_class) as device:
        for _ in range(2):
            with open_driver(device) as gripper:
                wait_for_reading(gripper)
                assert gripper.target() == pytest.approx([GRIP_M], abs=COUNT_M / 2)
                gripper.stop()
                gripper.send(np.array([0.08]))
                skip_readings(gripper, 2)
                assert not gripper.activate()
        assert device.write_count == 0
        assert device.world.history["gripper"] == []


@both_transports
def test_driver_reaches_targets_and_reports_stall_as_effort(emulator_class):
    with create_emulator(emulator_class) as device, open_driver(device) as gripper:
        wait_for_reading(gripper)
        move_gripper(gripper, 0.05)
        assert gripper.target() == [0.05]
        assert wait_for_reading(gripper)[signals.GRIPPER_JOINTS][1] == 0
        move_gripper(gripper, 79 * COUNT_M)
        effort_n = device.world.read_sensors("gripper")[signals.GRIPPER_JOINTS][1]
        assert wait_for_reading(gripper)[signals.GRIPPER_JOINTS][1] == pytest.approx(
            effort_n, abs=1.0
        )
        with pytest.raises(DeviceError, match="finite"):
            gripper.send(np.array([np.nan]))
        gripper.target()
        for _ in range(3):
            gripper.send(np.array([0.0]))
            wait_for_reading(gripper)
        wait_until(lambda: wait_for_reading(gripper)[signals.GRIPPER_JOINTS][1] >= 20.0)
        assert device.write_count == 3


@both_transports
def test_inactive_gripper_is_activated_only_on_request(emulator_class):
    with create_gripping_emulator(emulator_class) as device:
        with open_driver(device) as gripper:
            wait_for_reading(gripper)
            gripper.target()
            device.simulate_power_cycle()
            wait_for_fault(gripper, "not activated")
            device.fault = 0x0E
            assert "separation activate" in wait_for_fault(gripper, "overcurrent")
            gripper.target()
            gripper.send(np.array([0.05]))
        assert (device.write_count, device.world.history["gripper"]) == (0, [])
        robot = bench.build_robot("gripper", device.driver | {"timeout_s": bench.RELAXED_TIMEOUT_S})
        assert activate_gripper(robot, Path())
        assert (device.activation_count, device.fault) == (1, 0)


@both_transports
def test_activate_command_with_force_reactivates_active_gripper(emulator_class, tmp_path, capfd):
    with create_emulator(emulator_class) as device:
        robot = bench.build_robot("gripper", device.driver | {"timeout_s": bench.RELAXED_TIMEOUT_S})
        (path := tmp_path / "robot.yaml").write_text(robot.model_dump_json(exclude_none=True))
        assert main(["activate", "--robot", str(path)]) == 0
        assert device.activation_count == 0
        assert "--force" in capfd.readouterr().out
        assert main(["activate", "--robot", str(path), "--force"]) == 0
        assert device.activation_count == 1


@both_transports
@pytest.mark.parametrize("object_m", [0.03, 0.045], ids=["calibrated", "wider"])
def test_only_release_of_grip_uses_maximum_force(emulator_class, object_m, monkeypatch):
    with create_emulator(emulator_class) as device, open_driver(device) as gripper:
        monkeypatch.setattr(bench, "OBJECT_M", object_m)
        device.needs_full_release_force = True
        wait_for_reading(gripper)
        gripper.target()
        gripper.send(np.array([0.0]))
        wait_until(lambda: device.world.read_sensors("gripper")[signals.GRIPPER_JOINTS][1] >= 20)
        skip_readings(gripper)
        assert device.command.force == 0
        move_gripper(gripper, 0.05)
        assert device.command.force == 255
        for opening_m in (0.06, 0.055):
            move_gripper(gripper, opening_m)
            assert device.command.force == 0


@pytest.mark.parametrize("force_limit_n", [20, 235])
@pytest.mark.parametrize(("position", "expected_n"), [(189, 74.15), (100, 20.0)])
def test_stall_effort_is_independent_of_force_register(
    force_limit_n, position, expected_n, tmp_path
):
    """The estimate is 5000 N/m past contact at 30 mm, and at least the data sheet's 20 N."""
    driver = {"name": "robotiq_modbus", "port": "line", "timeout_s": bench.RELAXED_TIMEOUT_S}
    robot = bench.build_robot("gripper", driver | {"force_limit_n": force_limit_n})
    with (
        closing(PseudoTerminal(tmp_path / "line")) as line,
        closing(open_device(robot, "gripper", tmp_path)) as gripper,
    ):
        assert line.read(20.0) == STATUS
        line.write(append_crc(HOLDING[:7] + bytes([position, 0])))
        effort_n = wait_until(gripper.read).signals[signals.GRIPPER_JOINTS][1]
        assert effort_n == pytest.approx(expected_n)


@both_transports
def test_activate_clears_emergency_release(emulator_class):
    with create_emulator(emulator_class) as device, open_driver(device) as gripper:
        device.command = replace(device.command, release=True)
        wait_for_fault(gripper, "emergency release")
        assert gripper.activate()
        assert not device.command.release
        wait_for_reading(gripper)


@both_transports
@pytest.mark.parametrize("failure", ["pause_link", "disconnect_link", "corrupt_link"])
def test_link_failure_is_reported_and_reconnect_keeps_grip(emulator_class, failure):
    with (
        create_gripping_emulator(emulator_class) as device,
        open_driver(device, timeout_s=0.3) as gripper,
    ):
        wait_for_reading(gripper)
        gripper.target()
        getattr(device, failure)()
        assert "\n" not in wait_for_fault(gripper)
        gripper.send(np.array([0.08]))
        device.clear_faults()
        wait_for_reading(gripper)
        gripper.send(np.array([0.08]))
        skip_readings(gripper, 3)
        assert device.write_count == 0
        assert gripper.target() == pytest.approx([GRIP_M], abs=COUNT_M / 2)
        move_gripper(gripper, 0.032)


def test_renumbered_port_reconnects_without_writing_to_other_device(tmp_path):
    with create_gripping_emulator(RobotiqModbusEmulator) as device, open_driver(device) as gripper:
        wait_for_reading(gripper)
        device.disconnect_link()
        wait_for_fault(gripper, "Cannot open")
        # The decoy terminal reuses the pty number of the disconnected gripper.
        with closing(PseudoTerminal(tmp_path / "decoy")) as decoy:
            device.clear_faults()
            skip_readings(gripper)
            assert device.port.resolve() != decoy.link.resolve()
            assert decoy.read(0) == b""
        assert device.write_count == 0


def test_urcap_question_mark_reply_reports_emergency_stop():
    with create_gripping_emulator(RobotiqUrcapEmulator) as device, open_driver(device) as gripper:
        device.emergency_stop = True
        assert "Release the button" in wait_for_fault(gripper, "emergency stop")


def test_driver_without_count_m_raises_config_error(tmp_path):
    driver = {"name": "robotiq_modbus", "port": "absent"}
    with pytest.raises(ConfigError, match="count_m"):
        open_device(
            bench.with_drivers(load_bundled_robot("regrasp"), gripper=driver), "gripper", tmp_path
        )


def test_activate_gripper_missing_port_names_cause(tmp_path):
    robot = bench.build_robot("gripper", {"name": "robotiq_modbus", "port": "absent"})
    with pytest.raises(DeviceError, match=r"Cannot open .*absent"):
        activate_gripper(robot, tmp_path)
