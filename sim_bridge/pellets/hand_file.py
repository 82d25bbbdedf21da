"""Read two fingers from an MJCF or URDF file: their links, inertias, joints and couplings."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from separation.core.errors import ConfigError
from separation.hardware.hand_model import BUNDLED_HAND, Finger, HandModel, Joint, Link
from separation.hardware.robot_config import BUNDLED_ROBOTS
from separation.sim_bridge.pellets.constraints import Coupling, JointConstraints
from separation.sim_bridge.pellets.model_file import (
    ModelFile,
    compile_model_file,
    list_bodies_from_world,
)

MAX_LINK_M, MAX_LINK_KG = 0.5, 20.0


def read_fingers(model: HandModel, joint_names: Sequence[str]) -> tuple[Finger, Finger]:
    """Return the links from the palm to each pad. Undriven, uncoupled joints are fixed."""
    if model.fingers:
        return model.fingers
    source = (
        _compile_bundled_hand()
        if model.file == BUNDLED_HAND
        else compile_model_file(Path(model.file))
    )
    mj_model, name = source.model, Path(model.file).name
    known_names = [mj_model.joint(index).name for index in range(mj_model.njnt)]
    for joint in joint_names:
        if joint not in known_names:
            raise ConfigError(
                f"{name} has no joint {joint!r}. In hand.joint_names, "
                f"{_format_choices(joint, known_names)}."
            )
    frames = [_find_pad_frame(mj_model, pad.frame, name) for pad in (model.forefinger, model.thumb)]
    paths = [list_bodies_from_world(mj_model, body) for body, _, _ in frames]
    common_ids = set(paths[0]) & set(paths[1])
    finger_ids = np.flatnonzero(np.isin(mj_model.jnt_bodyid, list(set(paths[0]) ^ set(paths[1]))))
    constraints = JointConstraints(source, joint_names, finger_ids.tolist())
    fingers = []
    for path, (_, position_m, orientation) in zip(paths, frames, strict=True):
        links = [
            _create_link(mj_model, body, constraints) for body in path if body not in common_ids
        ]
        if not any(joint.name in joint_names for link in links for joint in link.joints):
            raise ConfigError(
                f"None of hand.joint_names moves the pad on {mj_model.body(path[-1]).name} against "
                "the other. Put the pads on two fingers, and name the joints of both."
            )
        if any(np.linalg.norm(link.position_m) > MAX_LINK_M for link in links[1:]) or any(
            link.mass_kg > MAX_LINK_KG for link in links
        ):
            raise ConfigError(
                f"A finger link in {name} is over {MAX_LINK_M:g} m or {MAX_LINK_KG:g} kg, so the "
                "model or its meshes seem to be in millimetres. Scale them to metres."
            )
        fingers.append(
            Finger(links=tuple(links), frame_position_m=position_m, frame_orientation=orientation)
        )
    used_names = {
        joint.name for finger in fingers for link in finger.links for joint in link.joints
    }
    if unused_names := [joint for joint in joint_names if joint not in used_names]:
        raise ConfigError(
            f"In {name}, {', '.join(unused_names)} does not lie between the palm and either pad. "
            "List only the joints of the two fingers in hand.joint_names."
        )
    return fingers[0], fingers[1]


@cache
def _compile_bundled_hand() -> ModelFile:
    return compile_model_file(BUNDLED_ROBOTS / f"{BUNDLED_HAND}.xml")


def _format_choices(unknown_name: str, known_names: Sequence[str]) -> str:
    names = {name.lower(): name for name in known_names if name}
    matches = get_close_matches(unknown_name.lower(), names, 3, 0.7)
    return f"choose from {', '.join(names[name] for name in matches or list(names)[:40])}" + (
        " and the like" if matches else ""
    )


def _find_pad_frame(
    mj_model: mujoco.MjModel, frame: str, name: str
) -> tuple[int, list[float], list[float]]:
    """Return the body that a pad is on, and its frame's position and orientation in that body."""
    bodies = [mj_model.body(index).name for index in range(mj_model.nbody)]
    sites = [mj_model.site(index).name for index in range(mj_model.nsite)]
    if frame and frame in bodies:
        return bodies.index(frame), [0, 0, 0], [1, 0, 0, 0]
    if frame and frame in sites:
        site = mj_model.site(frame)
        return int(site.bodyid[0]), site.pos.tolist(), site.quat.tolist()
    raise ConfigError(
        f"{name} has no body, link or site {frame!r}. As a pad's frame, "
        f"{_format_choices(frame, bodies[1:] + sites)}."
    )


def _create_joint(mj_model: mujoco.MjModel, index: int, constraints: JointConstraints) -> Joint:
    joint, (leader_id, offset_rad, ratio) = mj_model.joint(index), constraints.couplings[index]
    name, reference_rad = joint.name or f"joint {index}", joint.qpos0[0]
    if joint.type[0] != mujoco.mjtJoint.mjJNT_HINGE:
        raise ConfigError(f"The joint {name} is no hinge. Only revolute joints are supported.")
    # Represent a joint with a constant offset as following an arbitrary motor with a ratio of 0.
    if leader_id is None:
        leader_id = min(constraints.ranges)
    range_rad = np.add(constraints.ranges.get(index, np.inf), reference_rad)
    return Joint(
        name=name,
        position_m=joint.pos.tolist(),
        axis=joint.axis.tolist(),
        range_rad=range_rad.tolist() if np.isfinite(range_rad).all() else None,
        reference_rad=reference_rad,
        leader=None if leader_id == index else mj_model.joint(leader_id).name,
        coupling=(offset_rad, ratio),
    )


def _create_link(mj_model: mujoco.MjModel, index: int, constraints: JointConstraints) -> Link:
    body = mj_model.body(index)
    joints = [
        _create_joint(mj_model, joint_id, constraints)
        for joint_id in np.flatnonzero(mj_model.jnt_bodyid == index).tolist()
        if constraints.couplings[joint_id] != Coupling(None)
    ]
    return Link(
        position_m=body.pos.tolist(),
        orientation=body.quat.tolist(),
        mass_kg=body.mass[0],
        mass_centre_m=body.ipos.tolist(),
        inertia_axes=body.iquat.tolist(),
        inertia_kg_m2=body.inertia.tolist(),
        joints=tuple(joints),
    )
