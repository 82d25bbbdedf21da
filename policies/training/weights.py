"""Store a network's weights in its policy file and load them again, for fine-tuning."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from separation.core.migrations import migrate_weight_names
from separation.hardware.signals import Array

EXTRA_WEIGHT_PREFIX = "weights/"


def embed_weights(model: onnx.ModelProto, network: torch.nn.Module) -> None:
    """Add each weight that the exporter's constant folding removed, as an unused initializer."""
    initializers = _read_initializers(model)
    for name, weight in network.state_dict().items():
        if not np.array_equal(initializers.get(name, np.nan), values := weight.cpu().numpy()):
            initializer = numpy_helper.from_array(values, EXTRA_WEIGHT_PREFIX + name)
            model.graph.initializer.append(initializer)


def load_weights(path: Path, network: torch.nn.Module) -> None:
    """Load each weight of the policy file whose name and shape match one in `network`.

    Other weights keep their values, so the caller must verify the network's output.
    """
    model = onnx.load(path, "protobuf", load_external_data=False)
    stored_weights, state = migrate_weight_names(_read_initializers(model)), network.state_dict()
    for name, weight in state.items():
        if name in stored_weights and stored_weights[name].shape == weight.shape:
            state[name] = torch.tensor(stored_weights[name])
    network.load_state_dict(state)


def _read_initializers(model: onnx.ModelProto) -> dict[str, Array]:
    # Extra weights come last, so they override a folded initializer that has the same name.
    return {
        initializer.name.removeprefix(EXTRA_WEIGHT_PREFIX): numpy_helper.to_array(initializer)
        for initializer in model.graph.initializer
        if not onnx.external_data_helper.uses_external_data(initializer)
    }
