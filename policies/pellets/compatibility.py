"""Check that a robot file has the hand and part that a pellet policy was trained for."""

import math
from typing import Any

import numpy as np

from separation.core.errors import PolicyError
from separation.hardware.grasp import GAP_TOLERANCE_M
from separation.hardware.hand_model import HandModel
from separation.hardware.part import Part
from separation.hardware.pellet_config import PelletSceneConfig, load_bundled_scene_config
from separation.hardware.robot_config import HandConfig, RobotConfig
from separation.policies.runtime.policy_file import Policy

SCENE_SETTING = "setup"
SIZE_TOLERANCE, PROPERTY_TOLERANCE = 0.02, 0.1
"""Relative tolerances: for dimensions, and for mass, friction and joint stiffness."""
PINCH_TOLERANCE_RAD = 0.05
"""Allowed difference per joint in the pinch pose, which covers zero-offset calibration."""


def build_scene_settings(scene: PelletSceneConfig) -> dict[str, Any]:
    """Return the entry of the metadata's `settings` that records the hand, skin and part."""
    return {SCENE_SETTING: scene.model_dump(mode="json", exclude_none=True)}


def get_trained_scene_config(policy: Policy) -> PelletSceneConfig:
    """Return the hand, skin and part in the policy's metadata, or else the bundled ones."""
    if (stored := policy.meta.settings.get(SCENE_SETTING)) is None:
        return load_bundled_scene_config()
    return PelletSceneConfig.parse(stored, f"The hand and part recorded in {policy.path}")


def get_trained_robot(policy: Policy) -> RobotConfig | None:
    """Return the robot config in the policy's metadata, or None if there is none."""
    has_scene = SCENE_SETTING in policy.meta.settings
    return get_trained_scene_config(policy).to_robot_config() if has_scene else None


def check_robot_compatibility(policy: Policy, robot: RobotConfig) -> None:
    """Raise `PolicyError` if the robot's hand, skin or part differs from that of training.

    `robot` must have the policy's joints, and its model and mesh files must be loaded.
    """
    trained, hand, skin = get_trained_scene_config(policy), robot.hand, robot.skin
    assert hand is not None
    if not _is_same_part(trained.part, robot.part):
        raise PolicyError(
            f"The policy {policy.name} was trained for another part ({trained.part}) than the "
            f"robot file's ({robot.part}). Correct `part`, or fine-tune a policy for that part."
        )
    if abs(hand.grasp.gap_m - trained.hand.grasp.gap_m) > 2 * GAP_TOLERANCE_M:
        raise PolicyError(
            f"hand.grasp.gap_m is {hand.grasp.gap_m:g}, but the policy {policy.name} was trained "
            f"with {trained.hand.grasp.gap_m:g}. Recompute it with "
            "`separation pinch --robot FILE`."
        )
    cause = _describe_hand_difference(trained, hand)
    for key in ("pitch_m", "taxel_m"):
        expected = getattr(trained.skin, key)
        if skin and not _is_close(actual := getattr(skin, key), expected):
            cause = cause or f"skin.{key} = {expected:g}, not {actual:g}"
    if cause:
        raise PolicyError(
            f"The policy {policy.name} was trained with {cause}. Correct the robot file, or "
            "train a policy for it with `separation train pellets --robot FILE`."
        )


def _describe_hand_difference(trained: PelletSceneConfig, hand: HandConfig) -> str | None:
    """Describe the first property in which `hand` differs from training, or return None."""
    actual_model, trained_model = hand.model or load_bundled_scene_config().model, trained.model
    if not _is_close(
        _extract_kinematics(actual_model), _extract_kinematics(trained_model), 0, 1e-4
    ):
        qualifier = "another version of " if actual_model.file == trained_model.file else ""
        return f"{qualifier}the model {trained_model.file}, whose links or joints differ"
    for pad in ("forefinger", "thumb"):
        for key, expected in getattr(trained_model, pad).model_dump(exclude={"frame"}).items():
            if not _is_close(actual := getattr(getattr(actual_model, pad), key), expected, 0, 5e-4):
                return f"hand.model.{pad}.{key} = {list(expected)}, not {list(actual)}"
    stiffness = trained.hand.limits.stiffness_nm_rad
    if not _is_close(hand.limits.stiffness_nm_rad, stiffness, PROPERTY_TOLERANCE):
        return f"hand.limits.stiffness_nm_rad = {stiffness:g}, not {hand.limits.stiffness_nm_rad:g}"
    pinch_rad = dict(zip(hand.joint_names, hand.grasp.pinch_rad, strict=True))
    for name, expected in zip(trained.hand.joint_names, trained.hand.grasp.pinch_rad, strict=True):
        if abs(pinch_rad.get(name, expected) - expected) > PINCH_TOLERANCE_RAD:
            return f"{name} at {expected:g} in hand.grasp.pinch_rad, not {pinch_rad[name]:g}"
    return None


def _extract_kinematics(model: HandModel) -> Any:
    """Return the poses of the joints and pads. Masses are omitted: the motion is quasi-static."""
    link = {"position_m", "orientation", "joints"}
    included_fields: Any = {
        "links": {"__all__": link},
        "frame_position_m": True,
        "frame_orientation": True,
    }
    if model.fingers is None:
        return [model.file, model.forefinger.frame, model.thumb.frame]
    return [finger.model_dump(include=included_fields) for finger in model.fingers]


def _is_same_part(first: Part, second: Part) -> bool:
    def measure_dimensions_m(part: Part) -> list[Any]:
        """Return the shape and dimensions, with rotation-invariant measures for a mesh."""
        corners_m = np.reshape(part.vertices_m or (0, 0, 0), (-1, 3))
        distances_m = np.linalg.norm(corners_m[:, None] - corners_m, axis=-1)
        spreads_m = np.sqrt(np.linalg.eigvalsh(np.cov(corners_m.T, bias=True)).clip(0))
        return [part.shape, part.diameter_m, part.length_m, distances_m.max(), *spreads_m]

    return _is_close(measure_dimensions_m(first), measure_dimensions_m(second)) and _is_close(
        [first.mass_kg, first.friction], [second.mass_kg, second.friction], PROPERTY_TOLERANCE
    )


def _is_close(
    first: Any,
    second: Any,
    relative_tolerance: float = SIZE_TOLERANCE,
    absolute_tolerance: float = 0.0,
) -> bool:
    """Return whether nested values are equal, with `math.isclose` for floats."""
    if isinstance(first, dict) and isinstance(second, dict):
        first, second = list(first.items()), list(second.items())
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(
            _is_close(*pair, relative_tolerance, absolute_tolerance) for pair in pairs
        )
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=relative_tolerance, abs_tol=absolute_tolerance)
    return bool(first == second)
