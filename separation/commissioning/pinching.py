"""Derivation of `hand.grasp` and missing joint limits from the hand model in a robot file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict

from separation.commissioning.robot_edit import load_robot_with_changes
from separation.core.config import Config, read_yaml
from separation.core.errors import ConfigError
from separation.hardware.hand_model import HandModel
from separation.sim_bridge.pellets.fingers import Fingers
from separation.sim_bridge.pellets.grasps import make_grasps
from separation.sim_bridge.pellets.model import SimulationConfig
from separation.sim_bridge.pellets.pinch import Pinch
from separation.sim_bridge.pellets.scene import build_scene_config, reorder_hand_joints

TEST_GRASP_COUNT = 8
POSES = ("open_rad", "pinch_rad", "squeeze_rad")


class _PartialHandConfig(Config):
    """The `hand` keys that `find_pinch` needs as input."""

    model_config = ConfigDict(extra="allow")
    joint_names: tuple[str, ...]
    model: HandModel | None = None
    limits: dict[str, Any]
    grasp: Any = None


class _PartialRobotConfig(Config):
    model_config = ConfigDict(extra="allow")
    hand: _PartialHandConfig


@dataclass(frozen=True)
class PinchResult:
    """The robot file keys to set, and the mean part count of the simulated test grasps."""

    joint_names: tuple[str, ...]
    changes: dict[str, Any]
    mean_held: float
    summary: str


def find_pinch(path: Path) -> PinchResult:
    """Search for the grasp poses of the robot file at `path`, and test them in simulation."""
    hand = _PartialRobotConfig.parse(read_yaml(path, "robot file"), f"The robot file {path}").hand
    changes = _derive_missing_limits(hand, path)
    # Use the lower joint limits as a placeholder grasp, so that the other keys can be validated.
    lower_rad = changes.get("hand.limits.lower_rad", hand.limits.get("lower_rad"))
    placeholder: dict[str, Any] = (
        {} if hand.grasp else {"hand.grasp": dict.fromkeys(POSES, lower_rad)}
    )
    robot = load_robot_with_changes(path, changes | placeholder)
    scene_config = build_scene_config(robot, search="near" if hand.grasp else "all")

    sim_config, grasp = (
        SimulationConfig(scene=scene_config),
        reorder_hand_joints(scene_config.hand, hand.joint_names).grasp,
    )
    changes |= {f"hand.grasp.{pose}": list(getattr(grasp, pose)) for pose in POSES}
    changes["hand.grasp.gap_m"] = grasp.gap_m
    pinch = Pinch.from_motor_angles(sim_config.fingers, np.array(scene_config.hand.grasp.pinch_rad))
    grasps = make_grasps("training", 0, range(TEST_GRASP_COUNT), sim_config=sim_config)
    mean_held = float(np.isfinite(grasps.pellets_m[..., 0]).sum(axis=1).mean())
    summary = (
        f"At the pinch the pads are {pinch}, and twisted by {abs(pinch.twist_deg):.0f}°. "
        f"A simulated grasp holds {mean_held:.1f} parts on average."
    )
    return PinchResult(hand.joint_names, changes, mean_held, summary)


def _derive_missing_limits(hand: _PartialHandConfig, path: Path) -> dict[str, Any]:
    missing = [key for key in ("lower_rad", "upper_rad") if key not in hand.limits]
    if hand.model is None or not missing:
        return {}
    motors = Fingers(hand.model.resolve_paths(path.parent), hand.joint_names).motors
    ranges_rad = {motor.name: motor.range_rad for motor in motors}
    if unbounded := [name for name, range_rad in ranges_rad.items() if range_rad is None]:
        raise ConfigError(
            f"The model gives {', '.join(unbounded)} no range. "
            f"Write hand.limits.lower_rad and upper_rad into {path}."
        )
    bounds_rad = np.array([ranges_rad[name] for name in hand.joint_names]).T.round(4).tolist()
    bounds = dict(zip(("lower_rad", "upper_rad"), bounds_rad, strict=True))
    return {f"hand.limits.{key}": bounds[key] for key in missing}
