"""Check that two pellet policies are evaluated on the same episodes."""

from separation.core.errors import ConfigError
from separation.hardware.part import Part
from separation.policies.pellets.compatibility import get_trained_scene_config
from separation.policies.runtime.policy_file import Policy


def check_comparable(first: Policy, second: Policy, part: Part | None = None) -> None:
    """Raise `ConfigError` if hand, part or grasp differ. `part` overrides both trained parts."""
    first_scene, second_scene = get_trained_scene_config(first), get_trained_scene_config(second)
    is_same_part = first_scene.part == second_scene.part
    if first_scene.model != second_scene.model or not (part or is_same_part):
        raise ConfigError(
            f"{first.path} and {second.path} are for different hands or parts. Evaluate them "
            "separately or, if only the parts differ, pass --part."
        )
    if is_same_part and first_scene.hand.grasp != second_scene.hand.grasp:
        raise ConfigError(
            f"{first.path} and {second.path} differ in hand.grasp, so their episodes start from "
            "different grasps. Evaluate them separately."
        )
