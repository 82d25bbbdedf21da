"""MJCF and kinematics of two fingers, with a motor and a series spring at each driven joint.

Each pad is a box. Its x axis is across the finger, y points from the forefinger to the thumb, and
z towards the knuckle.
"""

from collections.abc import Sequence
from xml.sax.saxutils import quoteattr

import mujoco
import numpy as np

from separation.hardware.hand_model import Finger, HandModel, Joint, Link, Pad
from separation.hardware.signals import Array
from separation.sim_bridge.pellets.hand_file import read_fingers
from separation.sim_bridge.pellets.mjcf import (
    format_numbers,
    format_pose,
    normalise_vector,
    to_rotation_matrix,
)

PAD_NAMES = ("forefinger", "thumb")
PAD_NORMAL_SIGNS = np.array([1, -1])
"""Sign of each pad's outward normal along its y axis."""
PAD_HALF_THICKNESS_M = 0.003
SPRING_DAMPING_NM_S_RAD = 0.05
"""Damping of the series spring. Assumed: no manufacturer publishes it."""
_VISUAL_RADIUS_M = 0.009


class Fingers:
    def __init__(self, model: HandModel, joint_names: Sequence[str]) -> None:
        self._model, self.chains = model, read_fingers(model, joint_names)
        pads = (model.forefinger, model.thumb)
        self.pad_half_sizes_m = np.array(
            [(pad.size_m[0] / 2, PAD_HALF_THICKNESS_M, pad.size_m[1] / 2) for pad in pads]
        )
        self._pad_poses = list(map(_compute_pad_pose, self.chains, pads, PAD_NORMAL_SIGNS.tolist()))
        joints = [[j for link in chain.links for j in link.joints] for chain in self.chains]
        self._followers = [
            joint for chain_joints in joints for joint in chain_joints if joint.leader
        ]
        self.motors = [
            joint for chain_joints in joints for joint in chain_joints if not joint.leader
        ]
        self.joint_names = tuple(joint.name for joint in self.motors)
        forefinger_motors = sum(not joint.leader for joint in joints[0])
        self.on_thumb = np.arange(len(self.motors)) >= forefinger_motors
        self.is_last = np.diff(self.on_thumb, append=False)
        """Whether each motor is the most distal one of its finger."""

        self._kinematic_model = kinematic_model = mujoco.MjModel.from_xml_string(
            f'<mujoco><compiler angle="radian"/>'
            f"<worldbody>{self.build_bodies_xml()}</worldbody></mujoco>"
        )
        self._data, self.dofs = mujoco.MjData(kinematic_model), kinematic_model.nv
        self.motor_dofs = np.array([kinematic_model.joint(name).id for name in self.joint_names])
        self.spring_dofs = self.motor_dofs + 1
        self._coupling_matrix, self._rest_rad = (
            np.eye(self.dofs)[self.motor_dofs],
            np.zeros(self.dofs),
        )
        for joint in self._followers:
            dof, leader = (
                kinematic_model.joint(joint.name).id,
                self.joint_names.index(str(joint.leader)),
            )
            offset_rad, self._coupling_matrix[leader, dof] = joint.coupling
            offset_rad -= joint.coupling[1] * self.motors[leader].reference_rad
            self._rest_rad[dof] = joint.reference_rad + offset_rad

    def compute_qpos(self, motors_rad: Array) -> Array:
        """Return qpos (..., dofs) for motor angles (..., joints), with undeflected springs."""
        return motors_rad @ self._coupling_matrix + self._rest_rad

    def compute_pad_poses(self, motors_rad: Array) -> tuple[Array, Array]:
        """Return the centres (2, 3) and rotations (2, 3, 3) of the pad faces in the palm frame."""
        self._data.qpos[:] = self.compute_qpos(motors_rad)
        mujoco.mj_kinematics(self._kinematic_model, self._data)
        centres_m, axes = np.empty((2, 3)), np.empty((2, 3, 3))
        for side, (position_m, local_axes) in enumerate(self._pad_poses):
            body = self._kinematic_model.geom_bodyid[side]
            rotation = self._data.xmat[body].reshape(3, 3)
            centres_m[side], axes[side] = (
                self._data.xpos[body] + rotation @ position_m,
                rotation @ local_axes,
            )
        return centres_m + PAD_HALF_THICKNESS_M * PAD_NORMAL_SIGNS[:, None] * axes[:, :, 1], axes

    def build_bodies_xml(self, visual: bool = False) -> str:
        xml = ""
        for side, chain in enumerate(self.chains):
            position_m, axes = self._pad_poses[side]
            ends_m = [np.array(link.position_m) for link in chain.links[1:]]
            # The last link's visual ends at the pad's edge, so that it does not occlude pellets.
            ends_m.append(position_m + self.pad_half_sizes_m[side, 2] * axes[:, 2])
            ends_m[-1] -= 2 * PAD_HALF_THICKNESS_M * PAD_NORMAL_SIGNS[side] * axes[:, 1]
            for link, end_m in zip(chain.links, ends_m, strict=True):
                xml += self._build_link_xml(link) + _build_visual_xml(end_m) * visual
            xml += (
                f'<geom name="{PAD_NAMES[side]}" type="box" {format_pose(position_m, axes)} '
                f'size="{format_numbers(self.pad_half_sizes_m[side])}"/>'
            ) + "</body>" * len(chain.links)
        return xml

    def build_actuators_xml(self) -> str:
        """Return the couplings and actuators as MJCF. The plant sets the gains per episode."""
        couplings = "".join(
            f"<joint joint1={quoteattr(joint.name)} joint2={quoteattr(str(joint.leader))} "
            f'polycoef="{format_numbers(joint.coupling)} 0 0 0" solref="0.01 1" '
            'solimp="0.999 0.999 0.001"/>'
            for joint in self._followers
        )
        motors = "".join(
            f'<position joint={quoteattr(name)} kp="5" kv="0.3"/>' for name in self.joint_names
        )
        return f"<equality>{couplings}</equality><actuator>{motors}</actuator>"

    def _build_link_xml(self, link: Link) -> str:
        return (
            f'<body pos="{format_numbers(link.position_m)}" '
            f'quat="{format_numbers(link.orientation)}">'
            f'<inertial pos="{format_numbers(link.mass_centre_m)}" '
            f'quat="{format_numbers(link.inertia_axes)}" '
            f'mass="{link.mass_kg!r}" diaginertia="{format_numbers(link.inertia_kg_m2)}"/>'
        ) + "".join(map(self._build_joint_xml, link.joints))

    def _build_joint_xml(self, joint: Joint) -> str:
        geometry = f'pos="{format_numbers(joint.position_m)}" axis="{format_numbers(joint.axis)}"'
        hinge = f'<joint name={quoteattr(joint.name)} {geometry} ref="{joint.reference_rad!r}"'
        if joint.leader:
            return f'{hinge} armature="1e-5"/>'
        limits = f'range="{format_numbers(joint.range_rad)}"' if joint.range_rad else ""
        return (
            f'{hinge} {limits} frictionloss="0.02" armature="{self._model.rotor_inertia_kg_m2!r}"/>'
            f'<joint {geometry} stiffness="25" damping="{SPRING_DAMPING_NM_S_RAD}"/>'
        )


def _compute_pad_pose(chain: Finger, pad: Pad, normal_sign: int) -> tuple[Array, Array]:
    """Return the centre and the rotation matrix of a pad's box in its link's frame."""
    normal = normalise_vector(np.array(pad.normal))
    across = normalise_vector(np.cross(pad.to_tip, normal_sign * normal))
    axes = np.column_stack([across, normal_sign * normal, np.cross(across, normal_sign * normal)])
    rotation = to_rotation_matrix(chain.frame_orientation)
    centre_m = pad.centre_m - PAD_HALF_THICKNESS_M * normal
    return chain.frame_position_m + rotation @ centre_m, rotation @ axes


def _build_visual_xml(end_m: Array) -> str:
    if np.linalg.norm(end_m) < _VISUAL_RADIUS_M / 2:
        return ""
    return (
        f'<geom type="capsule" size="{_VISUAL_RADIUS_M}" fromto="0 0 0 {format_numbers(end_m)}" '
        'contype="0" conaffinity="0" rgba="0.6 0.62 0.66 0.25"/>'
    )
