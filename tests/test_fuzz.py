"""Seeded fuzzing of YAML files and policy metadata: each loads or gives a one-line error."""

import copy
import json
import random
from contextlib import contextmanager

import numpy as np
import onnx
import pytest

from separation.core.config import parse_yaml
from separation.core.errors import SeparationError
from separation.hardware.robot_config import BUNDLED_ROBOTS, RobotConfig, load_bundled_robot
from separation.policies.runtime.metadata import ACTION
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.trials.protocol import Protocol
from tests.hardware.tactile.test_fuzz import corrupt_bytes
from tests.policies.stubs import write_stub_policy
from tests.trials.test_protocol import TEXT as PROTOCOL

YAML_TOKENS = [
    *(b"\n", b"\t", b" ", b":", b",", b";", b"[", b"}", b"- ", b"? ", b"'", b"\xc2\xa0", b"\xff"),
    *(b"&a ", b"*a", b"<<: ", b"!!int ", b"!!bool ", b"!!timestamp ", b"!!set ", b".inf", b"e999"),
]
JSON_VALUES = [None, True, -1, 0, 1e308, float("nan"), "", "x", [], [[]], [1.5], {}, {"x": []}]


@contextmanager
def collect_errors(messages):
    try:
        yield
    except SeparationError as error:
        messages.append(str(error))


@pytest.mark.parametrize(
    ("config_class", "content"),
    [(RobotConfig, (BUNDLED_ROBOTS / "regrasp.yaml").read_bytes()), (Protocol, PROTOCOL.encode())],
    ids=["robot", "protocol"],
)
def test_corrupt_yaml_parses_or_raises_one_line_error(config_class, content):
    rng, errors = random.Random(0), []
    for _ in range(300):
        with collect_errors(errors):
            data = parse_yaml(corrupt_bytes(content, rng, YAML_TOKENS), "file", "test")
            config_class.parse(data, "It").model_dump_json()
    assert 150 < len(errors) < 300
    assert not [line for line in errors if "\n" in line or len(line) > 600]


def iter_entries(value):
    """Yield (container, key) recursively for a JSON value, with only index 0 of each list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[:1]:
            yield value, key
            yield from iter_entries(value[key])


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_corrupt_policy_metadata_runs_or_raises_one_line_error(tmp_path):
    rng, robot, errors = random.Random(0), load_bundled_robot("pellets"), []
    model = onnx.load(write_stub_policy(path := tmp_path / "policy.onnx"))
    valid_metadata = json.loads(model.metadata_props[0].value)
    for _ in range(600):
        container, key = rng.choice(list(iter_entries(data := copy.deepcopy(valid_metadata))))
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(JSON_VALUES)
        onnx.helper.set_model_props(model, {"separation": json.dumps(data)})
        onnx.save(model, path)
        with collect_errors(errors):
            find_task("pellets").create_controller(policy := Policy(path), robot, 2)
            inputs = {name: np.zeros((1, *shape)) for name, shape in policy.meta.inputs.items()}
            action = policy.step(inputs, policy.initial_state())[0][ACTION][0]
            assert policy.meta.action.scale_action(action).shape == (len(policy.meta.joint_names),)
    assert 300 < len(errors) < 600
    assert not [line for line in errors if "\n" in line]
