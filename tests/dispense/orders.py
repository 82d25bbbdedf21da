"""Factories for the policies and order states that the tests use."""

import json

import onnx

from separation.dispense.batches import Batch
from separation.dispense.order_state import OrderState
from separation.policies.runtime.policy_file import find_policy
from tests.policies.stubs import write_stub_policy

RATES = {"episodes": 1000, "successes": 900, "done": 800, "done_successes": 795}
EVERY_RATE = {"measured_rates": dict.fromkeys("123", RATES)}


def create_order_state(*counts, **changes):
    batches = [
        Batch(count=count, mean_grasp_count=1, exact_probability=1, max_rejection_count=3)
        for count in counts
    ]
    settings = {"verify": True, "source": "simulation", "policy_sha256": "0", "seed": 0}
    return OrderState(version=1, ordered=sum(counts), to_deliver=batches, **settings | changes)


def copy_bundled_policy(path, **settings):
    """Copy the bundled pellet policy to `path`, with `settings` replaced in its metadata."""
    model = onnx.load(find_policy("pellets"))
    stored = json.loads(model.metadata_props[0].value)
    stored["settings"] |= settings
    onnx.helper.set_model_props(model, {"separation": json.dumps(stored)})
    onnx.save(model, path)
    return path


def write_constant_count_policy(path, count, **settings):
    """Write a policy for target 1 that never moves and always estimates `count` parts."""
    probabilities = [float(value == count) for value in range(13)]
    defaults = EVERY_RATE | {"verdict_thresholds": {"1": {"done_above": 0.9, "wrong_below": 0.1}}}
    return write_stub_policy(
        path, {"count": probabilities}, targets=[1], settings=defaults | settings
    )
