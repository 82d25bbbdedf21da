"""Policy files that release 0.1.0 exported must run, and serve as `--start`."""

from dataclasses import replace

import onnx
import pytest
import torch

from separation.policies.pellets.networks import Student
from separation.policies.pellets.train import train_student
from separation.policies.pellets.warm_start import load_student_weights
from separation.policies.runtime.policy_file import Policy
from tests.graph import run_json
from tests.policies.pellets.tiny import TINY


@pytest.mark.parametrize("name", ["pellets", "regrasp"])
def test_sim_with_policy_and_robot_file_completes_trial(released, name):
    files = ("--policy", released / name / "policy.onnx", "--robot", released / name / "robot.yaml")
    (trial,) = run_json("sim", "--lockstep", "--trials", 1, *files)["trials"]
    assert (trial["success"], trial["judged_by"], trial["fault"]) == (True, "simulator", None)


def test_load_student_weights_old_attribute_names_reproduce_reference_output(released):
    policy, student = Policy(released / "pellets/policy.onnx"), Student(width=192, history=2)
    stored = {item.name: item for item in onnx.load(policy.path).graph.initializer}
    load_student_weights(policy, student)  # Raises unless the reference output matches.
    expected = onnx.numpy_helper.to_array(stored["reader.network.0.weight"])
    assert student.tactile_encoder.network[0].weight.tolist() == expected.tolist()


def test_train_student_starts_from_weights_with_old_attribute_names(released, tmp_path):
    path = released / "pellets/policy.onnx"
    slow_stages = {
        name: replace(getattr(TINY, name), learning_rate=1e-5) for name in ("imitation", "practice")
    }
    recipe = replace(TINY, start=str(path), **slow_stages)
    student, _ = train_student(recipe, tmp_path, torch.device("cpu"))
    stored = {item.name: item for item in onnx.load(path).graph.initializer}
    expected = torch.tensor(onnx.numpy_helper.to_array(stored["reader.network.0.weight"]))
    assert (student.tactile_encoder.network[0].weight - expected).abs().max() < 1e-3
