"""Property tests: no command sequence takes an applied target past the safety limits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from separation.hardware import safety, signals
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.supervisor import SafetySupervisor
from tests.hardware.stubs import Clock, create_stub_devices

PELLETS, REGRASP = load_bundled_robot("pellets"), load_bundled_robot("regrasp-2f85")
HAND = PELLETS.hand.limits
EPSILON = 1e-9
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
any_float = st.floats(-2, 2) | st.floats()
gaps_s = st.sampled_from([0.0, 0.001, 0.05, 0.05, 0.05, 0.07, 30.0])


def create_command_strategy(size):
    return st.lists(
        st.tuples(st.lists(any_float, min_size=size, max_size=size), gaps_s), max_size=25
    )


def iter_sent_targets(robot, device, sequence):
    """Yield (previous target, target, seconds between them) for all that reach the device."""
    clock = Clock()
    devices = create_stub_devices(robot, clock)
    supervisor = SafetySupervisor(robot, devices, clock)
    supervisor.rearm_actuators()
    last_s = -np.inf
    for values, gap_s in sequence:
        clock.now_s += gap_s
        supervisor.poll()
        supervisor.rearm_actuators()
        before, count = devices[device].target(), len(devices[device].sent)
        supervisor.apply_command(device, np.array(values), 0.0)
        if len(devices[device].sent) > count:
            yield before, devices[device].sent[-1], min(clock.now_s - last_s, 0.05)
            last_s = clock.now_s
        else:
            assert not np.isfinite(values).all()
            assert not supervisor.armed


@seeded
@given(create_command_strategy(6))
def test_hand_any_commands_stay_within_range_torque_and_speed(sequence):
    measured_rad = np.array(PELLETS.hand.grasp.pinch_rad)
    for before, after, elapsed_s in iter_sent_targets(PELLETS, "hand", sequence):
        assert (after >= HAND.lower_rad).all()
        assert (after <= HAND.upper_rad).all()
        assert np.abs(after - measured_rad).max() * 5.0 <= 0.5 + EPSILON
        assert np.abs(after - before).max() <= 0.4 * elapsed_s + EPSILON


@seeded
@given(create_command_strategy(3))
def test_arm_any_commands_stay_within_workspace_and_speed(sequence):
    limits = REGRASP.arm.limits
    for before, after, elapsed_s in iter_sent_targets(REGRASP, "arm", sequence):
        assert (after >= limits.lower_m).all()
        assert (after <= limits.upper_m).all()
        assert np.linalg.norm(after - before) <= limits.max_speed_m_s * elapsed_s + EPSILON


@seeded
@given(create_command_strategy(1))
def test_gripper_any_commands_stay_within_closure_and_speed(sequence):
    limits = REGRASP.gripper.limits
    for before, after, elapsed_s in iter_sent_targets(REGRASP, "gripper", sequence):
        assert limits.contact_opening_m - after[0] <= limits.max_closure_m + EPSILON
        assert after[0] <= limits.max_opening_m
        assert abs(after - before)[0] <= limits.max_speed_m_s * elapsed_s + EPSILON


def test_arm_step_commands_stay_within_acceleration():
    limits, generator = REGRASP.arm.limits, np.random.default_rng(0)
    target_m, velocity = np.tile(REGRASP.arm.bar.centre_m, (200, 1)), np.zeros((200, 3))
    for tick in range(200):
        if tick % 20 == 0:
            command_m = target_m + generator.normal(0, 0.3, (200, 3))
        before = velocity
        target_m, velocity = safety.limit_arm_command(
            command_m, target_m, velocity, signals.TICK_S, limits
        )
        change = np.linalg.norm(velocity - before, axis=1) / signals.TICK_S
        is_at_boundary = ((target_m == limits.lower_m) | (target_m == limits.upper_m)).any(axis=1)
        assert change[~is_at_boundary].max() <= limits.max_acceleration_m_s2 + EPSILON


@pytest.mark.parametrize(
    ("command", "applied", "measured", "expected"),
    [
        (1.0, 0.0, 0.0, 0.02),  # The speed limit applies.
        (0.0, 0.0, 0.15, 0.05),  # Torque overrides speed,
        (0.0, 0.0, 0.9, 0.06),  # but only up to three ticks' travel.
        (0.5, 0.5, 0.9, 0.5),  # Range overrides torque.
        (np.nan, 0.1, 0.1, 0.1),
        (0.3, 0.1, np.nan, 0.1),
    ],
)
def test_hand_conflicting_limits_follow_priority(command, applied, measured, expected):
    def create_joint_vector(value):
        return np.array([value, 0.5, 0.5, 0.0, 0.5, 0.5])

    target = safety.limit_hand_command(
        *map(create_joint_vector, (command, applied, measured)), 0.05, HAND
    )
    assert target == pytest.approx(create_joint_vector(expected))
