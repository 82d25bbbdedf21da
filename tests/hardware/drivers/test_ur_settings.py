"""The UR driver checks the controller's version, services and speed slider, and its tracking."""

import time

import numpy as np
import pytest

from separation.hardware import lift, signals
from separation.hardware.drivers.ur_probe import DASHBOARD_PORT, RTDE_PORT, SCRIPT_PORT
from separation.sim_bridge.emulators.ur import UrEmulator
from tests.hardware.drivers.bench import (
    START_M,
    create_emulator,
    get_fault,
    open_driver,
    wait_for_fault,
    wait_for_reading,
    wait_until,
)
from tests.hardware.drivers.test_ur import start_motion


@pytest.mark.parametrize(
    ("version", "minimum"), [((3, 3), "3.4"), ((5, 0), "5.4"), ((5, 3), "5.4"), ((10, 7), "10.10")]
)
def test_unsupported_version_is_rejected_with_minimum_version(version, minimum):
    with create_emulator(UrEmulator, version=version) as controller, open_driver(controller) as arm:
        message = wait_for_fault(arm)
        assert f"PolyScope {version[0]}.{version[1]}" in message
        assert f"{minimum} or later" in message
        assert controller.script.start_count == 0


@pytest.mark.parametrize("version", [(3, 4), (5, 4), (5, 23), (10, 10)])
def test_supported_version_moves_and_stops_script_on_close(version):
    with create_emulator(UrEmulator, version=version) as controller:
        with open_driver(controller) as arm:
            assert not get_fault(arm)
            start_motion(arm, controller)
        assert not controller.script.running


@pytest.mark.parametrize("port", [RTDE_PORT, DASHBOARD_PORT, SCRIPT_PORT])
def test_disabled_service_is_reported_with_port_and_menu(port):
    controller = create_emulator(UrEmulator)
    controller.ports = tuple(set(controller.ports) - {port})
    with controller, open_driver(controller) as arm:
        message = wait_for_fault(arm)
        assert f"port {port}" in message
        assert "Security > Services" in message


def test_reduced_speed_slider_prevents_script_upload(controller):
    controller.speed_slider_fraction = 0.3
    with open_driver(controller) as arm:
        assert "speed slider at 30 %" in wait_until(lambda: get_fault(arm), timeout_s=8.0)
        assert controller.script.start_count == 0
        controller.speed_slider_fraction = 1.0
        start_motion(arm, controller)


def test_speed_slider_reduced_during_motion_faults_and_stops_script(controller):
    with open_driver(controller) as arm:
        start_motion(arm, controller)
        controller.speed_slider_fraction = 0.9
        assert "speed slider at 90 %" in wait_until(lambda: get_fault(arm), timeout_s=8.0)
        wait_until(lambda: not controller.script.running)


def test_read_only_driver_accepts_reduced_speed_slider(controller):
    controller.speed_slider_fraction = 0.1
    with open_driver(controller, read_only=True) as arm:
        assert wait_for_reading(arm)[signals.ARM_POSE][:3] == pytest.approx(START_M)


@pytest.mark.parametrize("is_blocked", [False, True])
def test_lift_of_20_mm_faults_only_if_arm_does_not_follow(controller, is_blocked):
    if is_blocked:
        controller.world.apply_target = lambda device, target: None
    with open_driver(controller, timeout_s=0.3) as arm:
        wait_for_reading(arm)
        start_m = arm.target()
        for time_s in np.arange(0, lift.LIFT_S, signals.TICK_S):
            arm.send(start_m + np.array([0, 0, lift.compute_height_command_m(time_s)]))
            time.sleep(signals.TICK_S)
            if message := get_fault(arm):
                break
        assert "max_tracking_error_m" in message if is_blocked else not message
