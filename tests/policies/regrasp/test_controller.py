from itertools import groupby

import numpy as np
import pytest

from separation.core.errors import ConfigError, DeviceError, PolicyError
from separation.hardware import lift, signals
from separation.hardware.robot_config import RobotConfig, load_bundled_robot
from separation.policies.runtime.controller import HOLD
from separation.policies.runtime.policy_file import Policy
from separation.registry import TASKS
from tests.policies.regrasp.rig import DISTURBED_TIMING, Rig, Timing


def load_modified_robot(name, section, limits=None, **fields):
    data = load_bundled_robot(name).model_dump()
    data[section] |= fields
    if limits:
        data[section]["limits"] |= limits
    return RobotConfig.model_validate(data)


def get_phases(trial):
    return [phase for phase, _ in groupby(tick.phase for tick in trial.ticks)]


def get_commands(ticks, name):
    return np.array([tick.commands[name] for tick in ticks])


@pytest.mark.parametrize("timing", [Timing(), DISTURBED_TIMING], ids=["exact", "disturbed"])
@pytest.mark.parametrize("name", ["regrasp", "regrasp-2f85"])
def test_controller_trial_ends_stable_with_accurate_estimates_and_bar_lowered(name, timing):
    rig = Rig(name, name, timing)
    for index in range(4):
        trial = rig.run_trial(index=index)
        assert trial.outcome["success"]
        assert trial.outcome["attempts"] == get_phases(trial).count(lift.JUDGE) - 1
        estimates = trial.ticks[-1].estimates
        assert estimates["centre_of_mass_m"][0] == pytest.approx(
            trial.truth["centre_of_mass_m"], abs=0.002
        )
        assert estimates["weight_n"][0] == pytest.approx(trial.truth["weight_n"], rel=0.5)
        assert abs(rig.world.get_ground_truth()["lift_m"]) < 5e-4
        assert rig.world.get_ground_truth()["force_n"] == 0


def test_controller_phases_follow_expected_order():
    trial = Rig().run_trial()
    attempt = ["open", "shift", "grip", "lift", "judge"]
    retries = ["lower", *attempt] * trial.outcome["attempts"]
    assert retries
    assert get_phases(trial) == [*attempt, *retries, "hold", "release", "done"]


def test_controller_same_inputs_give_same_commands():
    rig = Rig(timing=DISTURBED_TIMING)
    trial, controller = rig.run_trial(), rig.create_controller()
    replayed = [controller.step(*inputs) for inputs in trial.inputs]
    for name in (signals.ARM_COMMAND, signals.GRIPPER_COMMAND):
        assert np.array_equal(get_commands(replayed, name), get_commands(trial.ticks, name))


def test_controller_commands_satisfy_arm_limits_without_limiter():
    rig = Rig()
    tool_m, limits = get_commands(rig.run_trial().ticks, signals.ARM_COMMAND), rig.robot.arm.limits
    for order, limit in enumerate((limits.max_speed_m_s, limits.max_acceleration_m_s2), start=1):
        steps_m = np.linalg.norm(np.diff(tool_m, order, axis=0), axis=1)
        assert steps_m.max() / signals.TICK_S**order < limit


def test_controller_robotiq_closure_is_integer_counts():
    rig = Rig("regrasp-2f85", "regrasp-2f85")
    counts = (0.030 - get_commands(rig.run_trial().ticks, signals.GRIPPER_COMMAND)) / 0.00037
    assert set(counts[counts > 0].round(6)) <= {1, 2, 3, 4}
    assert counts.max() > 0


def test_controller_hold_repeats_commands_until_release():
    rig = Rig()
    trial, controller = rig.run_trial(until=HOLD), rig.create_controller()
    ticks = [controller.step(*inputs) for inputs in trial.inputs][-1:]
    readings, time_s, _ = trial.inputs[-1]
    ticks += [controller.step(readings, time_s + wait_s, False) for wait_s in range(1, 100)]
    assert {tick.phase for tick in ticks} == {HOLD}
    assert not np.ptp(get_commands(ticks, signals.ARM_COMMAND), axis=0).any()


def test_controller_lowers_held_bar_before_opening():
    rig = Rig()
    rig.run_trial(until=HOLD)
    assert get_phases(rig.run_trial(until=lift.OPEN, reset=False)) == ["lower", "open"]
    assert rig.world.get_ground_truth()["lift_m"] < 5e-4
    assert rig.world.get_ground_truth()["force_n"] > 0


def test_controller_from_above_moves_horizontally_before_descending():
    rig = Rig()
    rig.supervisor.stop("Moved by hand.")
    rig.world.apply_target("arm", np.array([-0.42, -0.05, 0.18]))
    rig.world.advance(1.0)
    rig.step_count += 100
    rig.supervisor.rearm_actuators()
    tool_m = get_commands(rig.run_trial(until=lift.GRIP).ticks, signals.ARM_COMMAND)
    assert np.allclose(tool_m[tool_m[:, 2] < 0.179, :2], rig.robot.arm.bar.centre_m[:2])


@pytest.mark.parametrize("name", ["regrasp", "regrasp-2f85"])
def test_controller_without_gel_signal_never_reports_stable(name):
    rig = Rig(name, name)
    read_sensors = rig.world.read_sensors
    rig.world.read_sensors = lambda d: (
        {signals.GEL_SHEAR: np.zeros((8, 6, 2))} if d == "gel" else read_sensors(d)
    )
    trial = rig.run_trial()
    assert trial.outcome["attempts"] == lift.MAX_REGRASPS
    assert trial.ticks[-1].estimates["stable"][0] < 0.5


@pytest.mark.parametrize(
    ("device", "message"), [("arm", "behind the lift"), ("gripper", "stopped")]
)
def test_controller_stalled_actuator_error_names_it(device, message):
    rig = Rig()
    rig.devices[device].send = lambda target: None
    with pytest.raises(DeviceError, match=f"The {device} .*{message}"):
        rig.run_trial()


@pytest.mark.parametrize(
    ("policy", "robot", "error", "message"),
    [
        ("regrasp", load_bundled_robot("regrasp-2f85"), PolicyError, "counts of 1 N.*regrasp-2f85"),
        ("regrasp-2f85", load_bundled_robot("regrasp"), PolicyError, "max_closure_m"),
        (
            "regrasp-2f85",
            load_modified_robot("regrasp-2f85", "gripper", stiffness_n_m=9e3),
            PolicyError,
            "3.3 N",
        ),
        ("regrasp", load_modified_robot("regrasp", "gel", rows=7), PolicyError, "gel.rows"),
        (
            "regrasp",
            load_modified_robot("regrasp", "arm", {"max_speed_m_s": 0.01}),
            ConfigError,
            "speed",
        ),
        (
            "regrasp",
            load_bundled_robot("pellets"),
            PolicyError,
            "for the task regrasp, not pellets",
        ),
    ],
)
def test_controller_incompatible_robot_raises_one_line_error(policy, robot, error, message):
    with pytest.raises(error, match=message) as caught:
        TASKS["regrasp"].create_controller(Policy(policy), robot, None)
    assert "\n" not in str(caught.value)
