"""Export a trained network as one ONNX policy file, and verify that the file matches it."""

import logging
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from separation.core.errors import PolicyError
from separation.core.files import create_atomically
from separation.hardware.signals import Array, Signals
from separation.policies.runtime.metadata import (
    FORMAT_VERSION,
    METADATA_KEY,
    NEXT_STATE,
    STATE,
    Description,
    Metadata,
    Reference,
)
from separation.policies.runtime.policy_file import Policy, create_session
from separation.policies.training.weights import embed_weights

TOLERANCE = 1e-3
"""Largest accepted difference between ONNX Runtime and torch, as a fraction of 1 + |output|.

float32 rounding in a trained network reaches 2e-5. A missing layer causes far more than 1e-3.
"""
MAX_TEST_ROWS = 64


def export_policy(
    network: torch.nn.Module,
    path: Path,
    description: Description,
    samples: Mapping[str, Array],
    states: Array,
    output_names: Sequence[str],
    keep_all_weights: bool = False,
) -> Policy:
    """Export `network(*inputs, state) -> (*outputs, next_state)` to `path` and load the file.

    Nothing is written if the exported graph's outputs differ from the network's. The initial
    state of an episode must be all zeros.

    Args:
        samples: Raw inputs from training by name, in argument order, with at least five rows.
            They determine the stored input ranges and are the test inputs.
        states: The recurrent state for each row of `samples`.
        keep_all_weights: Store every weight under its attribute name, for fine-tuning.
    """
    network.eval()
    inputs = {name: np.asarray(v, np.float32) for name, v in {**samples, STATE: states}.items()}
    rows = np.linspace(0, len(states) - 1, min(len(states), MAX_TEST_ROWS)).astype(int)
    test_inputs = {name: values[rows] for name, values in inputs.items()}
    names = [*output_names, NEXT_STATE]
    with torch.no_grad():
        outputs = network(*map(torch.from_numpy, test_inputs.values()))
    expected = {name: output.numpy() for name, output in zip(names, outputs, strict=True)}

    model = _convert_to_onnx(network, test_inputs, names)
    if keep_all_weights:
        embed_weights(model, network)
    errors = _verify_outputs(model, test_inputs, expected)
    # Use the row with the median error as the reference. Loading checks the reference at a tighter
    # tolerance, so it must be well conditioned.
    row = np.argsort(errors)[len(errors) // 2]
    metadata = Metadata(
        **description.model_dump(),
        version=FORMAT_VERSION,
        commit=_describe_commit(),
        inputs={name: inputs[name].shape[1:] for name in samples},
        ranges={
            name: (inputs[name].min(0).ravel().tolist(), inputs[name].max(0).ravel().tolist())
            for name in samples
        },
        reference=Reference(
            inputs={name: values[row].ravel().tolist() for name, values in test_inputs.items()},
            outputs={name: values[row].ravel().tolist() for name, values in expected.items()},
        ),
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    with create_atomically(path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
        Policy(temporary_path)  # Check that the file loads before it gets its final name.
    return Policy(path)


def _convert_to_onnx(
    network: torch.nn.Module, inputs: Signals, output_names: list[str]
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            # Pass two example rows: with one, the exporter would make the batch size a constant.
            tuple(torch.from_numpy(values[:2].copy()) for values in inputs.values()),
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes=tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        # Remove the stack traces, which contain the training machine's paths.
        del node.metadata_props[:]
    return model


def _verify_outputs(model: onnx.ModelProto, inputs: Signals, expected: Signals) -> Array:
    """Run `model` at three batch sizes and return the largest error of each row of `inputs`.

    Raises `PolicyError` if an error exceeds `TOLERANCE`.
    """
    session = create_session(model.SerializeToString())
    row_errors = np.zeros(len(inputs[STATE]))
    for batch_size in (1, 5, len(row_errors)):
        batch = {name: values[:batch_size] for name, values in inputs.items()}
        for name, actual in zip(expected, session.run(list(expected), batch), strict=True):
            reference = expected[name][:batch_size]
            errors = (np.abs(actual - reference) / (1 + np.abs(reference))).reshape(len(actual), -1)
            if not errors.max() <= TOLERANCE:  # Also true for NaN.
                raise PolicyError(
                    f"The exported graph differs from the trained network by {errors.max():.2g} "
                    f"in {name} (tolerance {TOLERANCE:g}), so no policy file was written. "
                    "Check any custom network; the checkpoints are kept."
                )
            row_errors[:batch_size] = np.maximum(row_errors[:batch_size], errors.max(axis=1))
    return row_errors


def _describe_commit() -> str:
    """Return `git describe` of the checkout that contains this file, or "unknown"."""
    checkout = Path(__file__).resolve().parents[2]
    # Require .git in this directory: an installed copy can be inside an unrelated repository.
    if not (checkout / ".git").exists():
        return "unknown"
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unknown"
