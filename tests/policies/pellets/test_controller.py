import json
from itertools import groupby

import numpy as np
import pytest
import torch

from separation.core.errors import DeviceError
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.safety import limit_hand_command
from separation.hardware.signals import HAND_COMMAND, HAND_JOINTS, HAND_TARGET, SKIN_TAXELS, TICK_S
from separation.policies.pellets.controller import PelletController
from separation.policies.pellets.episodes import PolicyAdapter
from separation.policies.pellets.rollout import collect_rollout
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import make_grasps
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import PelletVectorEnv
from separation.sim_bridge.pellets.world import PelletWorld
from tests.policies.stubs import write_stub_policy

ROBOT = load_bundled_robot("pellets")
OUT_OF_RANGE_ACTION = [-3, 0, 0.5, 3, -3, 0.5]


def create_readings(setpoint_rad):
    return {HAND_JOINTS: setpoint_rad, HAND_TARGET: setpoint_rad, SKIN_TAXELS: np.zeros((4, 4))}


def run_trial(policy, target=2):
    """Return the ticks of one trial on an ideal hand, whose joint angles equal the last command."""
    controller, ticks = PelletController(policy, ROBOT, target), []
    setpoint_rad = np.array(ROBOT.hand.grasp.pinch_rad)
    while not ticks or ticks[-1].phase != "done":
        release = sum(tick.phase == "hold" for tick in ticks) >= 3
        ticks.append(controller.step(create_readings(setpoint_rad), len(ticks) * TICK_S, release))
        setpoint_rad = ticks[-1].commands[HAND_COMMAND]
    return ticks


def get_policy_commands(ticks):
    return np.array([tick.commands[HAND_COMMAND] for tick in ticks if tick.phase == "separate"])


def test_controller_runs_policy_for_100_ticks_between_grasp_and_hold(tmp_path):
    ticks = run_trial(Policy(write_stub_policy(tmp_path / "zero.onnx")))
    phases = [phase for phase, _ in groupby(tick.phase for tick in ticks)]
    assert phases == ["open", "close", "squeeze", "withdraw", "separate", "hold", "release", "done"]
    assert len(get_policy_commands(ticks)) == 100


def test_controller_blocked_hand_raises_device_error(tmp_path):
    controller = PelletController(Policy(write_stub_policy(tmp_path / "zero.onnx")), ROBOT, 1)
    with pytest.raises(DeviceError, match="did not open"):
        controller.step(create_readings(np.array(ROBOT.hand.grasp.pinch_rad)), 11.0, False)


def test_controller_setpoints_equal_those_of_training_and_evaluation(tmp_path):
    policy = Policy(
        write_stub_policy(tmp_path / "saturating.onnx", {"action": OUT_OF_RANGE_ACTION})
    )
    expected_rad = ROBOT.hand.grasp.squeeze_rad + np.outer(
        [1, 2, 3], [-0.02, 0, 0.01, 0.02, -0.02, 0.01]
    )
    assert get_policy_commands(run_trial(policy))[:3] == pytest.approx(expected_rad)

    env = PelletVectorEnv(1, Randomisation(joint_noise_rad=(0, 0), joint_offset_rad=(0, 0)))
    grasps, generators = make_grasps("training", 0, [0]), [np.random.default_rng(0)]
    output = {"action": torch.tensor([OUT_OF_RANGE_ACTION]), "truncate": torch.tensor([False])}
    output["action_scale"] = torch.ones(1, 1)
    ticks = collect_rollout(env, grasps, lambda *_: output, generators, 4, "cpu").tensors
    assert ticks[HAND_TARGET][1:, 0].numpy() == pytest.approx(expected_rad, abs=1e-6)
    readings = env.reset(grasps, np.array([1]), generators)
    assert PolicyAdapter(policy)(env, readings)[0][0] == pytest.approx(expected_rad[0])


def test_controller_uses_action_scaling_and_joint_order_from_metadata(tmp_path):
    scaling = {"scale": [0.004] * 6, "offset": [0.001] * 6, "clip": [-0.5, 2]}
    names = ROBOT.hand.joint_names[::-1]
    path = write_stub_policy(
        tmp_path / "reversed.onnx",
        {"action": OUT_OF_RANGE_ACTION},
        action=scaling,
        joint_names=names,
    )
    steps_rad = np.diff(get_policy_commands(run_trial(Policy(path))), axis=0)
    assert steps_rad[0] == pytest.approx([0.003, -0.001, 0.009, 0.003, 0.001, -0.001])


@pytest.mark.parametrize(
    ("probability", "verdict"), [(0.99, "done"), (0.9, "unsure"), (0.05, "wrong"), (None, "unsure")]
)
def test_controller_first_hold_tick_reports_verdict(tmp_path, probability, verdict):
    outputs = probability and {"count": [0, 1 - probability, probability, *[0] * 10]}
    settings = {"verdict_thresholds": {"2": {"done_above": 0.95, "wrong_below": 0.1}}}
    ticks = run_trial(
        Policy(write_stub_policy(tmp_path / "estimating.onnx", outputs, settings=settings))
    )
    first = next(tick for tick in ticks if tick.phase == "hold")
    assert json.dumps(first.estimates["verdict"].tolist()) == f'"{verdict}"'
    assert first.commands[HAND_COMMAND] == pytest.approx(get_policy_commands(ticks)[-1])


def test_controller_with_bundled_policy_succeeds_in_pellet_world():
    policy, world, successes = Policy("pellets"), PelletWorld(ROBOT), []
    for index, target in enumerate([1, 2, 3] * 4):
        world.reset(0, index)
        controller, phase, time_s = PelletController(policy, ROBOT, target), None, 0.0
        while phase != "hold":
            applied_rad = world.target("hand")
            readings = (
                world.read_sensors("hand") | world.read_sensors("skin") | {HAND_TARGET: applied_rad}
            )
            tick = controller.step(readings, time_s, False)
            if tick.phase != phase:
                world.enter_phase(phase := tick.phase)
            command_rad, joints_rad = tick.commands[HAND_COMMAND], readings[HAND_JOINTS]
            world.apply_target(
                "hand",
                limit_hand_command(command_rad, applied_rad, joints_rad, TICK_S, ROBOT.hand.limits),
            )
            world.advance(TICK_S)
            time_s += TICK_S
        successes.append(world.evaluate_outcome(target)["success"])
    assert sum(successes) >= 6
