"""The UR driver stops its own control script on every exit, and never another program."""

import signal

import pytest

from separation.hardware.drivers import ur_status
from tests.hardware.drivers.bench import (
    open_driver,
    skip_readings,
    wait_for_fault,
    wait_for_reading,
    wait_until,
)
from tests.hardware.drivers.test_ur import find_driver_processes, run_moving_cell, start_motion


def wait_until_script_stopped(controller):
    wait_until(lambda: not controller.script.running, timeout_s=8.0)


def test_emulator_protective_stop_pauses_program(controller):
    controller.script.start()
    controller.trigger_protective_stop()
    wait_until(lambda: controller.script.runtime_state == ur_status.PAUSED)
    controller.clear_faults()
    clock_s = controller.clock_s
    wait_until(lambda: controller.clock_s > clock_s + 0.1)
    assert controller.script.runtime_state == ur_status.PAUSED


@pytest.mark.parametrize("safety_bit", [2, 4, 7], ids=["protective", "safeguard", "emergency"])
def test_repeated_safety_stops_each_stop_script(controller, safety_bit):
    with open_driver(controller) as arm:
        for _ in range(3):
            start_motion(arm, controller)
            controller.safety_bits = 1 << safety_bit
            wait_for_fault(arm, " stop.")
            wait_until_script_stopped(controller)
            controller.clear_faults()
            wait_for_reading(arm)


def test_pause_on_pendant_stops_script(controller):
    with open_driver(controller) as arm:
        start_motion(arm, controller)
        controller.script.pause_program()
        wait_for_fault(arm, "control script")
        wait_until_script_stopped(controller)
        start_motion(arm, controller)


def test_close_during_pause_stops_script(controller):
    with open_driver(controller) as arm:
        start_motion(arm, controller)
        controller.script.pause_program()
    assert not controller.script.running


def test_cell_killed_during_pause_stops_script(controller):
    with run_moving_cell(controller) as cell:
        controller.script.pause_program()
        cell.kill()
        wait_until_script_stopped(controller)


@pytest.mark.parametrize("closes_driver", [False, True])
def test_script_paused_by_killed_child_process_is_stopped(controller, closes_driver):
    with open_driver(controller) as arm:
        start_motion(arm, controller)
        (process,) = find_driver_processes(controller)
        process.suspend()
        controller.script.pause_program()
        process.send_signal(signal.SIGKILL)
        if not closes_driver:
            wait_until_script_stopped(controller)
            start_motion(arm, controller)
    assert not controller.script.running


@pytest.mark.parametrize("failure", ["pause_link", "disconnect_link"])
def test_script_paused_during_link_failure_is_stopped_on_reconnect(controller, failure):
    with open_driver(controller, timeout_s=0.5) as arm:
        start_motion(arm, controller)
        getattr(controller, failure)()
        controller.trigger_protective_stop()
        wait_for_fault(arm)
        controller.clear_faults()
        wait_until_script_stopped(controller)
        start_motion(arm, controller)


def test_paused_pendant_program_is_reported_and_not_stopped(controller):
    controller.script.start()
    controller.script.pause_program()
    with open_driver(controller) as arm:
        assert "paused program" in wait_for_fault(arm)
    assert controller.script.runtime_state == ur_status.PAUSED


def test_program_paused_after_script_ended_is_not_stopped(controller):
    with open_driver(controller) as arm:
        start_motion(arm, controller)
        controller.script.stop()
        wait_for_fault(arm)
        controller.script.start()
        controller.script.pause_program()
        skip_readings(arm)
        arm.engage()
        wait_for_fault(arm, "paused program")
    assert controller.script.runtime_state == ur_status.PAUSED
