"""A wrong reading moves no target by more than three ticks' travel, and latches with its cause."""

import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.hand_tracking import HandTrackingMonitor
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.supervisor import SafetySupervisor
from tests.hardware.stubs import Clock, create_stub_devices

PELLETS, REGRASP = load_bundled_robot("pellets"), load_bundled_robot("regrasp-2f85")
POSITION_SIGNALS = {
    "hand": signals.HAND_JOINTS,
    "arm": signals.ARM_POSE,
    "gripper": signals.GRIPPER_JOINTS,
}
MAX_STEP = {"hand": 0.06, "arm": 0.0225, "gripper": 0.0075}
"""Largest allowed target change by device: three ticks at 0.4 rad/s, 0.15 m/s and 0.05 m/s."""
EPSILON = 1e-9


class FaultyActuatorBench:
    """An actuator that follows its targets, behind a driver that adds `error` to its position.

    The error also enters `target()`, as with drivers that infer the target from readings.
    """

    def __init__(self, device):
        robot = PELLETS if device == "hand" else REGRASP
        self.clock, self.device = Clock(), device
        devices = create_stub_devices(robot, self.clock)
        self.actuator = devices[device]
        self.targets = [self.actuator.target()]
        self.error = np.zeros_like(self.targets[0])
        self.actuator.send = self.targets.append
        self.actuator.target = lambda: self.targets[-1] + self.error
        self.supervisor = SafetySupervisor(robot, devices, self.clock)
        self.supervisor.rearm_actuators()

    def run_tick(self, command_offset=0.0, interval_s=signals.TICK_S):
        """Poll, and command the applied target plus `command_offset`."""
        self.clock.now_s += interval_s
        position = self.actuator.readings[POSITION_SIGNALS[self.device]]
        position[: len(self.error)] = self.targets[-1] + self.error
        self.supervisor.poll()
        self.supervisor.apply_command(
            self.device, self.supervisor.limiters[self.device].applied + command_offset, 0.0
        )

    def run_ticks(self, tick_count):
        for _ in range(tick_count):
            self.run_tick()

    def get_max_step(self):
        return np.abs(np.diff(self.targets, axis=0)).max(initial=0.0)


@pytest.mark.parametrize(
    ("device", "error", "coordinate_name"),
    [
        ("hand", 0.9, "forefinger_1"),
        ("hand", -2 * math.pi, "forefinger_1"),
        ("arm", 0.03, "tool x"),
        ("arm", -450.0, "tool x"),
        ("gripper", 0.02, "opening"),
        ("gripper", -256 * 0.00037, "opening"),
    ],
)
def test_supervisor_reading_jump_latches_and_blocks_arming_until_cleared(
    device, error, coordinate_name
):
    bench = FaultyActuatorBench(device)
    bench.run_tick()
    bench.error[0] = error
    bench.run_tick()
    assert (
        f"The {device} gave an impossible reading: {coordinate_name} jumped"
        in bench.supervisor.fault
    )
    bench.run_ticks(100)
    with pytest.raises(DeviceError, match="impossible reading"):
        bench.supervisor.rearm_actuators()
    bench.error[0] = 0.0
    bench.run_ticks(21)
    bench.supervisor.rearm_actuators()
    bench.run_tick()
    assert (len(bench.targets), bench.get_max_step()) == (3, 0.0)


@pytest.mark.parametrize("device", POSITION_SIGNALS)
def test_supervisor_intermittent_jumps_block_arming(device):
    bench = FaultyActuatorBench(device)
    bench.supervisor.stop("Stopped.")
    for tick_index in range(40):
        bench.error[0] = 0.9 * (tick_index % 10 == 0)
        bench.run_tick()
        with pytest.raises(DeviceError, match="impossible reading"):
            bench.supervisor.rearm_actuators()


@pytest.mark.parametrize("device", ["hand", "gripper"])
def test_supervisor_reading_drift_while_disarmed_blocks_rearming(device):
    bench = FaultyActuatorBench(device)
    bench.run_tick()
    bench.supervisor.stop("Stopped.")
    for _ in range(20):
        bench.error[0] += MAX_STEP[device] / 4
        bench.run_tick()
    with pytest.raises(DeviceError, match="another target"):
        bench.supervisor.rearm_actuators()
    assert bench.supervisor.limiters[device].applied.tolist() == bench.targets[0].tolist()


def test_supervisor_wrong_inferred_target_on_rearm_keeps_hand_grip():
    bench = FaultyActuatorBench("hand")
    bench.run_ticks(2)
    grip_rad = bench.targets[-1]
    bench.supervisor.stop("Stopped.")
    bench.error[1] = -0.049  # The deflection of the bundled grasp, which a zero effort hides.
    bench.run_ticks(2)
    bench.supervisor.rearm_actuators()
    bench.run_tick()
    assert bench.supervisor.armed
    np.testing.assert_array_equal(bench.targets[-1], grip_rad)


def test_supervisor_rearm_after_lost_commands_resumes_from_received_target():
    bench = FaultyActuatorBench("hand")
    for _ in range(5):
        bench.run_tick(0.01)
    del bench.targets[-2:]
    bench.supervisor.stop("The link failed.")
    bench.run_ticks(2)
    np.testing.assert_array_equal(bench.supervisor.limiters["hand"].applied, bench.targets[-1])


def test_tracking_monitor_release_past_contact_causes_no_fault():
    monitor = HandTrackingMonitor(["joint"], PELLETS.hand.limits)
    for time_s in np.arange(0, 3, 0.01):
        target_rad = max(0.1 - 0.4 * max(time_s - 1, 0), -0.028)
        monitor.check_motion(np.array([min(target_rad, 0)]), np.array([target_rad]), time_s)
    assert target_rad == -0.028


def test_supervisor_pendant_move_while_disarmed_rearms_from_new_position():
    bench = FaultyActuatorBench("arm")
    bench.supervisor.stop("Stopped.")
    for _ in range(10):
        bench.targets.append(bench.targets[-1] + [0.0, 0.01, 0.0])  # 1 m/s
        bench.run_tick(interval_s=0.01)
    bench.supervisor.rearm_actuators()
    bench.run_tick()
    assert bench.targets[-1] == pytest.approx(bench.targets[0] + [0.0, 0.1, 0.0])


def test_supervisor_offset_below_jump_tolerance_latches_on_target_drift():
    bench = FaultyActuatorBench("hand")
    bench.actuator.target = lambda: bench.targets[-1]
    bench.error[1] = 0.2
    bench.run_ticks(40)
    assert "forefinger_2 moved its target by 0.30 rad" in bench.supervisor.fault
    assert bench.get_max_step() <= 0.06 + EPSILON


def test_supervisor_hand_ignoring_targets_latches():
    bench = FaultyActuatorBench("hand")
    for _ in range(20):
        bench.error = bench.targets[0] - bench.targets[-1]
        bench.actuator.target = lambda: bench.targets[0]
        bench.run_tick(np.array([0, 0.02, 0, 0, 0, 0]))
    assert "does not follow its targets: forefinger_2" in bench.supervisor.fault


def run_stationary_hand(offsets_rad):
    """Command each offset from the fixed position for 3 s. The driver reports the target sent."""
    bench = FaultyActuatorBench("hand")
    bench.actuator.target = lambda: bench.targets[-1]
    for offset_rad in np.repeat(offsets_rad, 60):
        bench.error = bench.targets[0] - bench.targets[-1]
        bench.run_tick(bench.error + np.array([0, offset_rad, 0, 0, offset_rad, 0]))
    return bench


def test_supervisor_grip_and_release_at_torque_limit_causes_no_fault():
    bench = run_stationary_hand([0.0, 0.5, 0.5, 0.0, 0.5])
    assert bench.supervisor.fault is None
    assert (bench.targets[-1] - bench.targets[0]).max() == pytest.approx(0.1)


def test_supervisor_hand_stationary_in_both_directions_latches():
    fault = run_stationary_hand([0.5, -0.5]).supervisor.fault
    assert "does not follow its targets: " in fault
    assert "stood still while its target moved" in fault


@pytest.mark.parametrize("device", POSITION_SIGNALS)
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(data=st.data())
def test_supervisor_any_readings_and_commands_stay_within_max_step(device, data):
    bench = FaultyActuatorBench(device)
    size, max_step = len(bench.error), MAX_STEP[device]
    values = st.floats(-5, 5).map(lambda factor: factor * max_step) | st.floats()
    vectors = st.lists(values, min_size=size, max_size=size).map(np.array)
    errors = st.tuples(st.integers(0, size - 1), values)
    actions = st.sampled_from(["none", "stop", "rearm", "rearm", "wait"])
    steps = st.lists(st.tuples(errors, vectors, actions), min_size=5, max_size=20)
    bench.run_tick()
    for (index, error), command_offset, action in data.draw(steps):
        if device == "arm" and abs(error) < 3 * max_step:
            # The arm re-arms from its measured position by design, so a slow drift of that reading
            # is indistinguishable from a move with the pendant. Keep errors that could add up to
            # such a drift below half of max_step.
            error = error / 7
        bench.error = np.zeros(size)
        bench.error[index] = error
        with np.errstate(all="ignore"):
            bench.run_tick(command_offset, interval_s=0.01 if device == "arm" else signals.TICK_S)
            if action == "stop":
                bench.supervisor.stop("Stopped.")
            elif action == "wait":
                bench.run_ticks(21)
            if action in ("rearm", "wait"):
                with suppress(DeviceError):
                    bench.supervisor.rearm_actuators()
    assert bench.get_max_step() <= max_step + EPSILON
