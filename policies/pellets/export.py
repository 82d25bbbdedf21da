"""Export a calibrated student as a policy file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from separation.policies.pellets.compatibility import build_scene_settings
from separation.policies.pellets.config import PelletRecipe
from separation.policies.pellets.controller import ESTIMATED_MAP, INPUTS
from separation.policies.pellets.networks import Student
from separation.policies.pellets.rollout import create_action_scaling
from separation.policies.pellets.verdict import COUNT
from separation.policies.runtime.metadata import ACTION, Description
from separation.policies.runtime.policy_file import Policy
from separation.policies.training.algorithm import Tensors
from separation.policies.training.export import export_policy


def export_student(
    student: Student,
    recipe: PelletRecipe,
    settings: dict[str, Any],
    rollout: Tensors,
    output_directory: Path,
) -> Policy:
    """Write the policy file with the calibration `settings`. `rollout` provides sample inputs."""
    setup = student.sim_config.scene
    description = Description(
        task="pellets",
        summary="Drops pellets until the target remains, from joints and skin",
        joint_names=setup.hand.joint_names,
        targets=recipe.targets,
        action=create_action_scaling(setup.hand),
        state_layout=student.state_layout,
        settings=settings | build_scene_settings(setup),
        recipe=asdict(recipe),
        seed=recipe.seed,
    )
    mask, next_states = rollout["observation_mask"], rollout["next_state"]
    states = torch.cat([torch.zeros_like(next_states[:1]), next_states[:-1]])[mask].numpy()
    samples = {name: rollout[name][mask].numpy() for name in INPUTS}
    path, output_names = output_directory / f"{recipe.name}.onnx", (ACTION, COUNT, ESTIMATED_MAP)
    return export_policy(
        student, path, description, samples, states, output_names, keep_all_weights=True
    )
