"""Build the simulator's scene config from a robot config, and validate its hand and part."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from separation.core.config import expand_user_path
from separation.core.errors import ConfigError
from separation.hardware.grasp import GAP_TOLERANCE_M
from separation.hardware.hand_model import BUNDLED_HAND, Finger
from separation.hardware.part import Part
from separation.hardware.pellet_config import PelletSceneConfig, load_bundled_scene_config
from separation.hardware.robot_config import HandConfig, RobotConfig, load_robot
from separation.sim_bridge.pellets.fingers import Fingers
from separation.sim_bridge.pellets.hand_file import read_fingers
from separation.sim_bridge.pellets.model import MIN_PART_CAPACITY, SimulationConfig
from separation.sim_bridge.pellets.part_file import read_part
from separation.sim_bridge.pellets.pinch import Pinch, find_grasp
from separation.sim_bridge.pellets.solids import Solid

MIN_THICKNESS_M = 0.002
"""Minimum part thickness. At the grip force, the soft pads would collide through a thinner part."""
DENSITY_RANGE_KG_M3 = (100.0, 25_000.0)
MAX_PINCH_ERROR = 10
"""Tolerance for a manually set pinch pose, as a multiple of the pose search's tolerance."""
RANGE_TOLERANCE_RAD = 1e-4
"""Tolerance on joint ranges, because `separation pinch` rounds its limits to four decimals."""
_JOINT_ANGLE_KEYS = (
    *(("limits", key) for key in ("lower_rad", "upper_rad")),
    *(("grasp", key) for key in ("open_rad", "pinch_rad", "squeeze_rad")),
)


def embed_model_files(robot: RobotConfig, *, clip_grasp: bool = False) -> RobotConfig:
    """Return `robot` with the contents of its hand model and part mesh instead of their paths.

    The hand's limits are narrowed to the model's joint ranges. A grasp pose outside those ranges
    raises ConfigError, unless `clip_grasp` is set.
    """
    hand = robot.hand
    if hand and hand.model and hand.model.needs_file:
        fingers, bundled = read_fingers(hand.model, hand.joint_names), load_bundled_scene_config()
        update: dict[str, Any] = {"file": Path(hand.model.file).name, "fingers": fingers}
        if fingers == read_fingers(bundled.model, bundled.hand.joint_names):
            update = {"file": BUNDLED_HAND}
        hand = hand.model_copy(update={"model": hand.model.model_copy(update=update)})
        hand = _apply_model_ranges(hand, fingers, clip_grasp)
    return robot.model_copy(update={"hand": hand, "part": read_part(robot.part)})


def _apply_model_ranges(
    hand: HandConfig, fingers: Sequence[Finger], clip_grasp: bool
) -> HandConfig:
    joints = {j.name: j for finger in fingers for link in finger.links for j in link.joints}
    keys = hand.model_dump(mode="json", include={"limits", "grasp"})
    for index, name in enumerate(hand.joint_names):
        lower_rad, upper_rad = joints[name].range_rad or (-np.inf, np.inf)
        allowed = f"the model allows {lower_rad:.4g} to {upper_rad:.4g} rad"
        if hand.limits.lower_rad[index] >= upper_rad or hand.limits.upper_rad[index] <= lower_rad:
            raise ConfigError(f"hand.limits for {name} is out of reach: {allowed}. Correct it.")
        for section, key in _JOINT_ANGLE_KEYS:
            angle_rad = keys[section][key][index]
            if lower_rad - RANGE_TOLERANCE_RAD <= angle_rad <= upper_rad + RANGE_TOLERANCE_RAD:
                continue
            if section == "grasp" and not clip_grasp:
                raise ConfigError(
                    f"hand.grasp.{key} puts {name} at {angle_rad:g}, but {allowed}. "
                    "Find the grasp with `separation pinch --robot FILE`."
                )
            keys[section][key][index] = min(max(angle_rad, lower_rad), upper_rad)
    return HandConfig.parse(dict(hand) | keys, "The hand, within its model's joint ranges")


def build_scene_config(
    robot: RobotConfig, part: Part | None = None, search: Literal["near", "all"] | None = None
) -> PelletSceneConfig:
    """Return the scene with the robot's hand and skin, and `part` (default: the robot's part).

    The grasp poses are recomputed if they do not match the part's thickness. `search` forces
    that: "near" searches from the robot file's pinch pose, and "all" over the full joint ranges.
    """
    robot = embed_model_files(
        robot.model_copy(update={"part": part or robot.part}), clip_grasp=bool(search)
    )
    hand = _resolve_hand_model(robot.hand)
    assert hand.model is not None
    fingers = Fingers(hand.model, hand.joint_names)
    hand = reorder_hand_joints(hand, fingers.joint_names)
    skin = (robot.skin or load_bundled_scene_config().skin).model_copy(update={"driver": None})
    scene = PelletSceneConfig(hand=hand, skin=skin, part=robot.part)
    gap_m = _validate_scene(scene).thickness_m
    if not search and abs(hand.grasp.gap_m - gap_m) <= GAP_TOLERANCE_M:
        return scene
    initial_rad = None if search == "all" else np.array(hand.grasp.pinch_rad)
    grasp = find_grasp(fingers, scene.model, hand.limits, gap_m, initial_rad)
    return scene.model_copy(update={"hand": hand.model_copy(update={"grasp": grasp})})


def load_simulation_config(
    robot_file: str | Path | None, part: Part | None = None
) -> SimulationConfig:
    """Return the simulation config for training, from a robot file or the bundled robot.

    Raises ConfigError if the pinch pose does not fit the model. Trials skip this check, because
    their poses may be adjusted for the real hand.
    """
    robot = (
        load_robot(expand_user_path(robot_file))
        if robot_file
        else load_bundled_scene_config().to_robot_config()
    )
    sim_config = SimulationConfig(scene=build_scene_config(robot, part))
    pinch = Pinch.from_motor_angles(
        sim_config.fingers, np.array(sim_config.scene.hand.grasp.pinch_rad)
    )
    if pinch.compute_error(sim_config.solid.thickness_m) > MAX_PINCH_ERROR:
        raise ConfigError(
            f"At hand.grasp.pinch_rad the pads are {pinch}, so they do not face each other on the "
            "part. Find the grasp with `separation pinch --robot FILE`."
        )
    return sim_config


def reorder_hand_joints(hand: HandConfig, joint_names: tuple[str, ...]) -> HandConfig:
    """Return the hand with its joints in another order."""
    order, keys = [hand.joint_names.index(name) for name in joint_names], hand.model_dump()
    for section in (keys["limits"], keys["grasp"]):
        for key, values in section.items():
            section[key] = [values[index] for index in order] if type(values) is tuple else values
    return HandConfig.model_validate(keys | {"joint_names": joint_names})


def _resolve_hand_model(hand: HandConfig | None) -> HandConfig:
    """Return `hand` without its driver, and with the bundled model if it specifies none."""
    bundled = load_bundled_scene_config().hand
    if hand and (hand.model or set(hand.joint_names) == set(bundled.joint_names)):
        return hand.model_copy(update={"model": hand.model or bundled.model, "driver": None})
    raise ConfigError(
        f"The simulated hand has the joints {', '.join(bundled.joint_names)}. Give those "
        "as hand.joint_names in the robot file, or your own hand as hand.model."
    )


def _validate_scene(scene: PelletSceneConfig) -> Solid:
    sim_config, skin, part = SimulationConfig(scene=scene), scene.skin, scene.part
    solid, pad_m = sim_config.solid, scene.model.forefinger.size_m
    grid_m = 2 * sim_config.compute_skin_half_size_m()
    if skin.taxel_m > skin.pitch_m:
        raise ConfigError("skin.taxel_m is over skin.pitch_m, so taxels overlap. Correct either.")
    if (grid_m > np.add(pad_m, 1e-9)).any():
        raise ConfigError(
            f"A skin of {skin.rows}×{skin.cols} taxels takes {_format_mm(grid_m)}, but the "
            f"forefinger's pad is {_format_mm(pad_m)}. Correct skin.rows, cols and pitch_m, or the "
            "pad's size_m."
        )
    if sim_config.part_capacity < MIN_PART_CAPACITY:
        raise ConfigError(
            f"The part ({part}) is too large for pads of "
            f"{_format_mm(sim_config.overlap_size_m)}: "
            f"{int(sim_config.part_capacity)} fit between them, and separating takes "
            f"{MIN_PART_CAPACITY}. Use a smaller part or larger pads."
        )
    if solid.thickness_m < MIN_THICKNESS_M - 1e-9:
        raise ConfigError(
            f"The part ({part}) is too thin: the simulated pads need {1e3 * MIN_THICKNESS_M:g} mm "
            "between them. Check its size, which is in metres."
        )
    if not DENSITY_RANGE_KG_M3[0] <= solid.density_kg_m3 <= DENSITY_RANGE_KG_M3[1]:
        raise ConfigError(
            f"The part ({part}) would have a density of {solid.density_kg_m3:.3g} kg/m³. "
            "Check its mass_kg, which is one part's, in kilograms."
        )
    return solid


def _format_mm(sizes_m: Any) -> str:
    return "×".join(f"{1e3 * size_m:.3g}" for size_m in sizes_m) + " mm"
