"""Pass commands through the real limiters, and check that the report infers which limit clipped."""

import numpy as np

from separation.analysis.report.limits import count_limited_ticks
from separation.hardware.command_limiters import COMMAND_LIMITERS
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.signals import HAND_JOINTS, TICK_S
from separation.trials.series import Series


def count_clips(name, device, start, commands, measured=lambda applied: applied):
    robot = load_bundled_robot(name)
    limiter, ticks = COMMAND_LIMITERS[device](robot), []
    limiter.reset_target(start)
    for index, command in enumerate(map(np.array, [*commands, commands[-1]])):
        inputs = {limiter.target: limiter.applied, HAND_JOINTS: measured(limiter.applied)}
        limiter.apply(command, inputs, TICK_S)
        defaults = dict.fromkeys(("release", "steps_done", "latency_ms"), 0)
        ticks.append(
            defaults
            | {"index": index, "time_s": index * TICK_S, "phase": "", "waiting_for": None}
            | {"inputs": inputs, "commands": {limiter.command: command}}
            | {"stamps_ns": {}, "estimates": {}}
        )
    counts = count_limited_ticks(Series.from_ticks(ticks), robot)
    return {name.removeprefix(f"{device} "): count for name, count in counts.items() if count}


def test_count_limited_ticks_hand_separates_speed_torque_and_range():
    start, first_joint = np.full(6, 0.3), np.eye(6)[0]
    assert (
        count_clips("pellets", "hand", start, [start + 0.02 * i * first_joint for i in (1, 2, 3)])
        == {}
    )
    # 0.09 rad at 0.02 a tick: the fifth step reaches the command.
    assert count_clips("pellets", "hand", start, [start + 0.09 * first_joint] * 8) == {"speed": 4}
    # A blocked finger reaches 0.5 Nm at 0.1 rad, which the last 4 of these 10 commands exceed.
    pressing = [start + 0.015 * i * first_joint for i in range(1, 11)]
    assert count_clips("pellets", "hand", start, pressing, lambda _: start) == {"torque": 4}
    near_end = start + 0.19 * first_joint
    assert count_clips("pellets", "hand", near_end, [near_end + 0.015 * first_joint] * 3) == {
        "joint range": 3
    }


def test_count_limited_ticks_arm_separates_acceleration_speed_and_workspace():
    start = np.array([-0.45, -0.2, 0.15])
    # The speed grows by 0.03 m/s per tick, so the fifth tick reaches 0.15 m/s.
    far = [start + np.array([0, 0.15, 0])] * 10
    assert count_clips("regrasp", "arm", start, far) == {"acceleration": 4, "speed": 6}
    assert count_clips("regrasp", "arm", start, [[-0.45, -0.2, 0.3]] * 3) == {"workspace": 3}


def test_count_limited_ticks_gripper_separates_speed_and_closure():
    assert count_clips("regrasp", "gripper", [0.036], [[0.030]] * 5) == {"speed": 2}
    assert count_clips("regrasp", "gripper", [0.030], [[0.029]] * 5) == {"closure": 5}
