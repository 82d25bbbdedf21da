import subprocess
import sys

import numpy as np
import onnx
import pytest

from separation.core.errors import ConfigError, PolicyError
from separation.hardware.robot_config import load_bundled_robot
from separation.policies.runtime.policy_file import (
    MAX_FILE_BYTES,
    Policy,
    find_policy,
    list_bundled_policies,
)
from separation.registry import find_task
from tests.policies.stubs import INPUTS, write_stub_policy


@pytest.fixture
def path(tmp_path):
    return tmp_path / "custom.onnx"


def assert_policy_rejected(path, match):
    with pytest.raises(PolicyError, match=match) as caught:
        find_task("pellets").create_controller(Policy(path), load_bundled_robot("pellets"), 2)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", list_bundled_policies())
def test_bundled_policies_load_and_contain_no_local_paths(name):
    policy = Policy(name)
    assert policy.meta.needs_truth == (name == "pellets-t-star")
    assert b"site-packages" not in policy.path.read_bytes()


def test_policy_step_imports_neither_torch_nor_mujoco():
    code = (
        "import sys, separation.policies.pellets.controller as c; c.Policy('pellets'); "
        "assert not {'torch', 'mujoco'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.99, 0.99999])
def test_policy_truncated_file_is_rejected(path, fraction):
    content = find_policy("pellets").read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    assert_policy_rejected(path, "truncated")


def test_policy_modified_weights_fail_reference_check(path):
    model = onnx.load(find_policy("pellets"))
    largest = max(model.graph.initializer, key=lambda weights: len(weights.raw_data))
    largest.raw_data = bytes(len(largest.raw_data))
    onnx.save(model, path)
    assert_policy_rejected(path, "reference output")


@pytest.mark.parametrize("content", [b"version: 1\n", b"PK\x03\x04 a checkpoint", bytes(64)])
def test_policy_non_onnx_file_is_rejected(path, content):
    path.write_bytes(content)
    assert_policy_rejected(path, "not ONNX")


@pytest.mark.parametrize(
    ("stored", "match"),
    [
        ({}, "without separation's metadata"),
        ({"separation": "{"}, "damaged"),
        ({"separation": "[]"}, "damaged"),
        ({"separation": '{"version": 1}'}, "damaged"),
        ({"separation": '{"version": 2, "new": true}'}, "version 2.*Upgrade"),
    ],
)
def test_policy_invalid_or_newer_metadata_is_rejected(path, stored, match):
    model = onnx.load(write_stub_policy(path))
    onnx.helper.set_model_props(model, stored)
    onnx.save(model, path)
    assert_policy_rejected(path, match)


@pytest.mark.parametrize(
    ("metadata", "match"),
    [
        ({"task": "regrasp"}, "for the task regrasp, not pellets"),
        ({"rate_hz": 10}, "trained at 10 Hz"),
        ({"joint_names": [f"allegro_{i}" for i in range(6)]}, "needs the joints allegro_0"),
        (
            {"inputs": INPUTS | {"hand/joint_states": (16,)}},
            r"hand/joint_states with shape \(16,\)",
        ),
        ({"inputs": INPUTS | {"skin/taxels": (8, 8)}}, r"skin/taxels with shape \(8, 8\)"),
        ({"action": {"scale": [0.02] * 6, "offset": [0] * 5}}, "damaged"),
        ({"action": {"scale": [0.02] * 6, "offset": [0] * 6, "clip": [1, -1]}}, "damaged"),
    ],
)
def test_policy_for_other_task_or_hand_is_rejected(path, metadata, match):
    assert_policy_rejected(write_stub_policy(path, **metadata), match)


def test_policy_missing_or_oversized_file_is_rejected(path):
    assert_policy_rejected(path, "no policy file.*one of: pellets")
    assert_policy_rejected(path.parent, "no policy file")
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert_policy_rejected(path, "over 256 MB")


@pytest.mark.parametrize("target", [0, 4, -1, None])
def test_check_target_invalid_value_lists_supported_targets(path, target):
    with pytest.raises(ConfigError, match="one of 1, 2, 3"):
        Policy(write_stub_policy(path)).check_target(target)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"), (b"PK\3\4", "checkpoint")],
)
def test_policy_other_file_type_error_names_the_type(path, content, cause):
    path.write_bytes(content)
    assert_policy_rejected(path, cause)


def test_policy_external_weights_in_working_directory_are_rejected(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    onnx.save(onnx.load(find_policy("pellets")), path, save_as_external_data=True)
    assert_policy_rejected(path, "external data file")


def test_policy_newer_onnx_version_error_suggests_upgrade(path):
    model = onnx.load(find_policy("pellets"))
    model.ir_version = 99
    onnx.save(model, path)
    assert_policy_rejected(path, "Upgrade onnxruntime")


def test_policy_step_fixed_batch_size_graph_matches_original(path):
    model = onnx.load(find_policy("pellets"))
    for graph_input in model.graph.input:
        graph_input.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, path)
    original, rng = Policy("pellets"), np.random.default_rng(0)
    inputs = {name: rng.random((3, *shape)) for name, shape in original.meta.inputs.items()}
    expected, expected_state = original.step(inputs, original.initial_state(3))
    outputs, state = Policy(path).step(inputs, original.initial_state(3))
    np.testing.assert_allclose(outputs["action"], expected["action"], atol=1e-4)
    np.testing.assert_allclose(state, expected_state, atol=1e-4)
