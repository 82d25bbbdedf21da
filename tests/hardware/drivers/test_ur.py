import itertools
import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.drivers.ur import to_quaternion
from separation.hardware.drivers.ur_interpolator import SetpointInterpolator
from separation.hardware.drivers.ur_process import PERIOD_S
from separation.sim_bridge.emulators.ur import (
    CB3_VERSION,
    E_SERIES_VERSION,
    UrEmulator,
    to_rotation_vector,
)
from tests.hardware.drivers import bench
from tests.hardware.drivers.bench import (
    create_emulator,
    open_driver,
    skip_readings,
    wait_for_fault,
    wait_for_reading,
    wait_until,
)

STEP_M = np.array([0.0, 0.0, 0.004])
CELL_SCRIPT = """
import json, sys, time
from pathlib import Path
from separation.hardware.drivers.registry import open_device
from tests.hardware.drivers import bench

arm = open_device(bench.build_robot("arm", json.loads(sys.argv[1])), "arm", Path())
while True:
    bench.wait_for_reading(arm)
    arm.send(arm.target() + [0, 0, 0.004])
"""


def start_motion(arm, controller):
    """Arm the driver, send targets until the tool has moved 1 mm, and return the last target."""
    wait_until(arm.engage)
    wait_for_reading(arm)
    start_m = controller.world.at["arm"]

    def step_towards_motion():
        arm.send(target_m := arm.target() + STEP_M)
        time.sleep(signals.TICK_S)
        return controller.world.at["arm"][2] > start_m[2] + 0.001 and [target_m]

    return wait_until(step_towards_motion)[0]


def find_driver_processes(controller, parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if f'"{controller.host}"' in str(get_command_line(child))]


def get_command_line(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:  # Includes ZombieProcess.
        return []


@contextmanager
def run_moving_cell(controller):
    command = [sys.executable, "-c", CELL_SCRIPT, json.dumps(controller.driver)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[3]) as cell:
        try:
            wait_until(lambda: controller.world.at["arm"][2] > bench.START_M[2] + 0.005)
            yield cell
        finally:
            cell.kill()


@pytest.mark.parametrize("version", [CB3_VERSION, E_SERIES_VERSION])
def test_connect_causes_no_motion_and_targets_keep_orientation(version):
    with create_emulator(UrEmulator, version=version) as controller:
        with open_driver(controller) as arm:
            measured = wait_for_reading(arm)
            skip_readings(arm)
            assert controller.world.history["arm"] == []
            assert measured[signals.ARM_JOINTS] == pytest.approx(bench.JOINTS_RAD)
            pose = controller.world.read_sensors("arm")[signals.ARM_POSE]
            assert measured[signals.ARM_POSE] == pytest.approx(pose)

            goal_m, setpoints = arm.target() + 3 * STEP_M, []

            def has_arrived():
                arm.send(goal_m)
                setpoints.append(controller.script.setpoint)
                return np.allclose(arm.read().signals[signals.ARM_POSE][:3], goal_m, atol=1e-5)

            wait_until(has_arrived)
            rotations_rad = np.array([pose[3:] for pose in setpoints if pose])
            assert np.allclose(rotations_rad, bench.ROTATION_RAD)
            assert len(controller.world.history["arm"]) > 3
        assert not controller.script.running
        assert controller.script.watchdog_trips == 0
        assert find_driver_processes(controller) == []


def test_interpolator_jittered_targets_give_steady_limited_speed():
    interpolator = SetpointInterpolator([0.0] * 6, tick_s=0.05, max_speed_m_s=0.1, history_length=1)
    heights_m, time_s = [], 0.0
    for periods in [6, 7, 5, 7, 6, 7, 5, 7] * 3:
        time_s += signals.TICK_S
        interpolator.set_goal([0, 0, 0.08 * time_s])
        heights_m += [interpolator.step(PERIOD_S)[2] for _ in range(periods)]
    assert np.diff(heights_m[30:]) / PERIOD_S == pytest.approx(0.08, rel=0.2)
    interpolator.set_goal([0, 0, 1.0])
    assert interpolator.step(PERIOD_S)[2] - heights_m[-1] == pytest.approx(0.1 * PERIOD_S)


@pytest.mark.parametrize(("delay_periods", "expected_m"), [(0, 0), (19, 0), (24, 0.006)])
def test_interpolator_tracking_error_counts_only_delay_beyond_history(delay_periods, expected_m):
    """At 0.15 m/s, each period of 8 ms beyond the 20 kept setpoints adds 1.2 mm."""
    interpolator = SetpointInterpolator(
        [0.0] * 6, tick_s=0.05, max_speed_m_s=0.15, history_length=20
    )
    interpolator.set_goal([0.6, 0.0, -0.8])
    positions_m = [interpolator.step(PERIOD_S)[:3] for _ in range(50)]
    error_m = interpolator.compute_tracking_error_m(positions_m[-1 - delay_periods])
    assert error_m == pytest.approx(expected_m)


def test_rotation_conversions_round_trip():
    half = np.sqrt(0.5)
    assert to_quaternion(np.array([0, 0, np.pi / 2])) == pytest.approx([0, 0, half, half])
    for rotation_rad in np.array([[0, 0, 0], [np.pi, 0, 0], [0.3, -2.0, 1.0]]):
        assert to_rotation_vector(to_quaternion(rotation_rad)) == pytest.approx(rotation_rad)


def test_stop_brakes_and_drops_targets_until_rearm(controller):
    with open_driver(controller) as arm:
        target_m = start_motion(arm, controller)
        arm.stop()
        wait_until(lambda: controller.script.setpoint is None)
        arm.send(target_m + STEP_M)
        skip_readings(arm)
        assert controller.script.setpoint is None
        start_motion(arm, controller)


def test_invalid_or_distant_target_is_not_transmitted(controller):
    with open_driver(controller) as arm:
        wait_for_reading(arm)
        for bad in ([0.4, np.nan, 0.3], [np.inf, 0, 0], [0.4, -0.1]):
            arm.target()
            with pytest.raises(DeviceError, match="finite targets"):
                arm.send(np.array(bad))
        wait_until(lambda: bench.get_fault(arm) or arm.send(arm.target() + 0.2))
        assert "346 mm from its target" in wait_for_fault(arm)
    assert controller.world.history["arm"] == []


def test_rearm_after_protective_stop_starts_from_measured_pose(controller):
    world = controller.world
    with open_driver(controller) as arm:
        target_m = start_motion(arm, controller)
        controller.trigger_protective_stop()
        assert "protective stop" in wait_for_fault(arm)
        wait_until(lambda: not controller.script.running)
        shifted_m = world.at["arm"] = world.at["arm"] + [0.03, 0, 0]
        world.history["arm"].clear()
        arm.target()  # Calling target() during a fault does not re-arm.
        controller.clear_faults()
        wait_for_reading(arm)
        arm.send(target_m + STEP_M)
        skip_readings(arm)
        assert world.history["arm"] == []
        assert arm.target() == pytest.approx(shifted_m)
        start_motion(arm, controller)
        assert np.allclose(np.array(world.history["arm"])[:, :2], shifted_m[:2])


def test_local_control_and_registers_in_use_are_reported(controller):
    controller.registers_in_use, controller.remote_control = True, False
    with open_driver(controller) as arm:
        assert "Remote Control" in wait_for_fault(arm)
        controller.remote_control = True
        message = wait_for_fault(arm, "registers in use")
        assert "another client" in message
        assert "EtherNet/IP" in message
        assert not controller.script.running
        with pytest.raises(DeviceError, match="registers in use"):
            arm.target()


def test_read_only_driver_starts_no_script_and_rejects_engage(controller):
    controller.remote_control = False
    with open_driver(controller, read_only=True) as arm:
        assert wait_for_reading(arm)[signals.ARM_POSE][:3] == pytest.approx(bench.START_M)
        with pytest.raises(DeviceError, match="read_only"):
            arm.engage()
        assert not controller.script.running


def test_script_stopped_on_pendant_restarts_only_on_rearm(controller):
    with open_driver(controller) as arm:
        skip_readings(arm, 10)
        controller.script.stop()
        assert "stopped its control script" in wait_for_fault(arm)
        skip_readings(arm, 60)
        assert not controller.script.running
        start_motion(arm, controller)


def test_running_pendant_program_is_not_stopped(controller):
    controller.script.start()
    with open_driver(controller) as arm:
        assert "Stop that program" in wait_for_fault(arm)
        assert controller.script.running
        controller.script.stop()
        start_motion(arm, controller)


def test_dropped_control_connection_causes_no_script_upload(controller):
    """ur_rtde would reconnect and upload a script that has no watchdog."""
    with open_driver(controller, timeout_s=0.5) as arm:
        target_m = start_motion(arm, controller)
        (control,) = [link for link, client in list(controller._clients.items()) if client.inputs]
        control.socket.shutdown(socket.SHUT_RDWR)
        wait_until(lambda: bench.get_fault(arm) or arm.send(target_m))
        wait_until(lambda: not controller.script.running)
        assert controller.script.watchdog_trips == 1
        start_motion(arm, controller)


def test_second_driver_is_rejected(controller):
    with open_driver(controller) as first:
        wait_for_reading(first)
        with open_driver(controller) as second:
            assert "another client" in wait_for_fault(second)
        start_motion(first, controller)


@pytest.mark.parametrize("failure", ["pause_link", "disconnect_link", "corrupt_link"])
def test_link_failure_stops_arm_and_reconnect_causes_no_motion(controller, failure):
    with open_driver(controller, timeout_s=0.3) as arm:
        target_m = start_motion(arm, controller)
        getattr(controller, failure)()
        assert f"The arm at {controller.host}" in wait_for_fault(arm)
        wait_until(lambda: not controller.script.running)
        controller.clear_faults()
        wait_for_reading(arm)
        controller.world.history["arm"].clear()
        arm.send(target_m + STEP_M)
        skip_readings(arm)
        assert controller.world.history["arm"] == []
        start_motion(arm, controller)


def test_frozen_child_process_is_reported_and_replaced(controller):
    with open_driver(controller, timeout_s=0.2) as arm:
        wait_for_reading(arm)
        (process,) = find_driver_processes(controller)
        process.suspend()
        assert "restarted" in wait_for_fault(arm, "unresponsive")
        wait_for_reading(arm)
        assert not process.is_running()


def test_handshake_timeout_is_reported(controller):
    controller.pause_link()
    with open_driver(controller) as arm:
        assert "did not complete the RTDE handshake" in wait_for_fault(arm)


@pytest.mark.parametrize(
    ("process_name", "signal_number"),
    list(itertools.product(["cell", "driver"], [signal.SIGKILL, signal.SIGSTOP])),
)
def test_killed_or_frozen_process_stops_arm_within_200_ms(controller, process_name, signal_number):
    world, moved_s = controller.world, []
    actuate = world.apply_target

    def record_motion(device, target):
        if not np.array_equal(target, world.at[device]):
            moved_s.append(controller.clock_s)
        actuate(device, target)

    world.apply_target = record_motion
    with run_moving_cell(controller) as cell:
        (process,) = find_driver_processes(controller, cell.pid)
        (cell if process_name == "cell" else process).send_signal(signal_number)
        failed_s = controller.clock_s
        wait_until(lambda: controller.script.setpoint is None)
        assert moved_s[-1] - failed_s < 0.2
        if process_name == "driver":
            assert controller.script.watchdog_trips >= 1
    wait_until(lambda: not get_command_line(process))
