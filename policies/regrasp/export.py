"""Export a trained re-grasp network as a policy file."""

import copy
from dataclasses import asdict
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from separation.policies.regrasp.compatibility import RegraspSettings
from separation.policies.regrasp.config import RegraspRecipe
from separation.policies.regrasp.networks import ActorWithClassifier, RegraspNetwork
from separation.policies.regrasp.rollout import Transition, create_action_scaling, get_policy_inputs
from separation.policies.runtime.metadata import Description
from separation.policies.runtime.policy_file import Policy
from separation.policies.training.export import export_policy


class Float64Network(nn.Module):
    """Runs a copy of a network in float64, with float32 inputs and outputs.

    The network amplifies float32 rounding a hundredfold, so that two CPUs would otherwise disagree
    on its reference output.
    """

    def __init__(self, network: RegraspNetwork) -> None:
        super().__init__()
        self.network, self.output_names = copy.deepcopy(network).double(), network.output_names

    def forward(self, shear_m: Tensor, grip: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(shear_m.double(), grip.double(), state.double())
        return tuple(output.float() for output in outputs)


def export_network(
    network: RegraspNetwork,
    actor: nn.Module | None,
    recipe: RegraspRecipe,
    transitions: list[Transition],
    output_directory: Path,
) -> Policy:
    """Write the policy file. `actor`, if given, selects the grips; `transitions` are samples."""
    config = recipe.create_env_config()
    settings = RegraspSettings.model_validate(
        {"scene": config.scene, "law": config.law, "stable_above": recipe.stable_above}
    )
    description = Description(
        task="regrasp",
        summary=recipe.summary,
        action=create_action_scaling(config),
        state_layout={"memory": (recipe.width,)},
        settings=settings.model_dump(by_alias=True),
        recipe=asdict(recipe),
        seed=recipe.seed,
    )
    inputs = [get_policy_inputs(transition.attempt) for transition in transitions]
    samples = {name: np.concatenate([batch[name] for batch in inputs]) for name in inputs[0]}
    states = np.concatenate([transition.state for transition in transitions])
    float64_network = Float64Network(network)
    exported = ActorWithClassifier(actor, float64_network) if actor else float64_network
    path = output_directory / f"{recipe.name}.onnx"
    return export_policy(exported, path, description, samples, states, exported.output_names)
