"""Policy files with constant outputs, written without torch."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from separation.sim_bridge.pellets.model import load_bundled_hand

INPUTS = {"hand/joint_states": (6,), "hand/target": (6,), "skin/taxels": (4, 4), "goal": (1,)}


def write_stub_policy(path, outputs=None, **metadata):
    """Write a policy with constant `outputs` (default: zero action). `metadata` overrides keys."""
    outputs = {"action": [0.0] * 6} | (outputs or {})
    inputs = metadata.get("inputs", INPUTS) | {"state": (1,)}
    nodes = [helper.make_node("Add", ["state", f"{name} value"], [name]) for name in outputs]
    graph = helper.make_graph(
        [*nodes, helper.make_node("Identity", ["state"], ["next_state"])],
        "stub",
        [_make_value_info(name, ["n", *shape]) for name, shape in inputs.items()],
        [_make_value_info(name, None) for name in (*outputs, "next_state")],
        [numpy_helper.from_array(np.float32(v), f"{name} value") for name, v in outputs.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    stored = {
        "version": 1,
        "task": "pellets",
        "summary": "A stub",
        "joint_names": load_bundled_hand().joint_names,
        "targets": [1, 2, 3],
        "action": {"scale": [0.02] * 6, "offset": [0] * 6},
        "recipe": {},
        "seed": 0,
        "commit": "unknown",
        "inputs": INPUTS,
        "ranges": {},
        "reference": {
            "inputs": {name: np.zeros(shape).ravel().tolist() for name, shape in inputs.items()},
            "outputs": {name: list(values) for name, values in outputs.items()},
        },
    }
    helper.set_model_props(model, {"separation": json.dumps(stored | metadata)})
    onnx.save(model, path)
    return path


def _make_value_info(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
