"""Initialise a student from a policy file (`--start`), for fine-tuning."""

import numpy as np
import torch

from separation.core.errors import ConfigError, PolicyError
from separation.hardware.pellet_config import PelletSceneConfig
from separation.policies.pellets.compatibility import get_trained_scene_config
from separation.policies.pellets.controller import INPUTS
from separation.policies.pellets.networks import Student
from separation.policies.runtime.metadata import ACTION, NEXT_STATE, STATE
from separation.policies.runtime.policy_file import Policy
from separation.policies.training.weights import load_weights

REFERENCE_TOLERANCE = 1e-3


def read_student_size(policy: Policy, network: str, setup: PelletSceneConfig) -> tuple[int, int]:
    """Return the `width` and `history` of the policy's student.

    Raises an error unless the policy has the class `network` and the joints and skin of `setup`.
    """
    metadata, skin_shape = policy.meta, (setup.skin.rows, setup.skin.cols)
    width, history = metadata.recipe.get("width"), metadata.recipe.get("history")
    if metadata.task != "pellets" or not isinstance(width, int) or not isinstance(history, int):
        raise PolicyError(
            f"{policy.name} is not the student of a pellet recipe. Give another policy as --start."
        )
    # Require --network to name the stored class, because a policy file must not cause an import.
    if (stored_network := metadata.recipe.get("network")) != network:
        raise ConfigError(
            f"{policy.name} has the network {stored_network}. Give that as --network."
        )
    skin = get_trained_scene_config(policy).skin
    if metadata.joint_names != setup.hand.joint_names or (skin.rows, skin.cols) != skin_shape:
        raise PolicyError(
            f"{policy.name} has the joints {', '.join(metadata.joint_names)} and a {skin.rows}×"
            f"{skin.cols} skin, which do not match this hand. Give its robot file as --robot, "
            "or train from scratch with `separation train pellets --robot FILE`."
        )
    return width, history


@torch.no_grad()
def load_student_weights(policy: Policy, student: Student) -> None:
    """Load the policy's weights, and shift the normaliser's mean to the student's grasp pose."""
    load_weights(policy.path, student)
    if not _matches_reference(policy, student):
        raise PolicyError(
            f"{policy.name} was trained with a network of another release, so its weights do not "
            "fit. It still runs; give a newer policy as --start."
        )
    student.temperature.fill_(1)

    def compute_rest_features(setup: PelletSceneConfig) -> torch.Tensor:
        grasp, taxels_n = setup.hand.grasp, [0.0] * student.taxel_count
        frame = torch.tensor([*grasp.pinch_rad, *grasp.squeeze_rad, *taxels_n])
        return student.features(frame.repeat(student.window_length, 1))

    trained_features = compute_rest_features(get_trained_scene_config(policy))
    student.normaliser.mean += compute_rest_features(student.sim_config.scene) - trained_features


def _matches_reference(policy: Policy, student: Student) -> bool:
    """Return whether `student` reproduces the reference output stored in `policy`."""
    reference, shapes = policy.meta.reference, policy.meta.inputs | {STATE: (student.state_size,)}
    if set(shapes) != {*INPUTS, STATE} or len(reference.inputs[STATE]) != student.state_size:
        return False
    action, *_, state = student(
        *(torch.tensor(reference.inputs[name]).view(1, *shapes[name]) for name in (*INPUTS, STATE))
    )
    return all(
        np.allclose(values[0], reference.outputs[name], REFERENCE_TOLERANCE, REFERENCE_TOLERANCE)
        for name, values in {ACTION: action, NEXT_STATE: state}.items()
    )
