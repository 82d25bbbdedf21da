"""Compile a vendor's MJCF or URDF file, with its kinematics, inertias and constraints."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from separation.core.errors import ConfigError
from separation.core.files import read_bounded
from separation.hardware.hand_model import BUNDLED_HAND
from separation.hardware.signals import is_finite
from separation.sim_bridge.pellets.mjcf import format_mujoco_error

MAX_FILE_BYTES = 8 * 2**20
MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf")
_UNUSED_ELEMENTS = (
    *("keys", "sensors", "actuators", "pairs", "excludes", "cameras", "lights"),
    *("skins", "flexes", "tuples"),
)
"""Elements that do not affect kinematics or inertia, but may refer to one that is deleted."""
_NUMERIC_FIELDS = (
    *("body_pos", "body_quat", "body_ipos", "body_mass", "body_inertia"),
    *("jnt_pos", "jnt_axis", "jnt_range", "site_pos", "eq_data", "wrap_prm", "tendon_range"),
)
_RIGID_EQUALITIES = (
    *(mujoco.mjtEq.mjEQ_JOINT, mujoco.mjtEq.mjEQ_TENDON),
    *(mujoco.mjtEq.mjEQ_CONNECT, mujoco.mjtEq.mjEQ_WELD),
)
_JOINT_TRANSMISSIONS = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)


@dataclass(frozen=True)
class ModelFile:
    model: mujoco.MjModel
    actuated_joint_names: frozenset[str]
    """Joints that have an actuator of their own, as opposed to one on a tendon."""


def compile_model_file(path: Path) -> ModelFile:
    """Compile the file at `path`. Raises ConfigError if it is missing or invalid."""
    if not path.is_file():
        raise ConfigError(
            f"There is no model file {path}. As hand.model.file, give an MJCF or URDF file's "
            f"path from the robot file's directory, or {BUNDLED_HAND}."
        )
    if path.suffix.lower() == ".xacro":
        raise ConfigError(f"{path} is a template. Turn it into URDF with xacro, and name that.")
    if path.suffix.lower() not in MODEL_SUFFIXES:
        raise ConfigError(f"{path} is not named as a model. Rename it to .mjcf, .xml or .urdf.")
    content = read_bounded(path, "model", MAX_FILE_BYTES, "Give an MJCF or URDF file")
    try:
        with _suppress_warnings():
            # Append .xml and keep the directory: MuJoCo selects its parser by suffix, and resolves
            # includes and meshes from the path.
            xml_path = f"{path}.xml"
            spec = mujoco.MjSpec.from_file(xml_path, include={xml_path: content})
            urdf_joints = _read_urdf_joints(content)
            actuated = [a.target for a in spec.actuators if a.trntype in _JOINT_TRANSMISSIONS]
            _delete_unused_elements(spec)
            _restore_urdf_mimics(spec, urdf_joints)
            # Bound and balance the inertias: exported URDF often has zero or invalid ones.
            spec.compiler.boundmass, spec.compiler.boundinertia = 1e-4, 1e-9
            spec.compiler.balanceinertia, spec.compiler.fusestatic = True, False
            model = spec.compile()
        _restore_urdf_ranges(model, urdf_joints)
        if not all(is_finite(getattr(model, field)) for field in _NUMERIC_FIELDS):
            raise ValueError("a number in it is not finite")
    except (ValueError, ElementTree.ParseError) as error:
        raise ConfigError(
            f"MuJoCo cannot load {path}: {format_mujoco_error(error)}. "
            "Correct that MJCF or URDF file."
        ) from None
    return ModelFile(model, frozenset(actuated))


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Keep MuJoCo from logging the mimics and limits that it drops and this module restores."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


def _read_urdf_joints(content: bytes) -> dict[str, ElementTree.Element]:
    """Return the <joint> elements by name, or none for MJCF."""
    # Do not parse MJCF here: MuJoCo accepts MJCF that is not well-formed XML.
    if b"<robot" not in content:
        return {}
    root = ElementTree.fromstring(content.decode("utf-8-sig", "replace").lstrip())
    return {joint.get("name", ""): joint for joint in root.findall("joint")}


def _restore_urdf_mimics(spec: mujoco.MjSpec, joints: dict[str, ElementTree.Element]) -> None:
    """Handle each <mimic> of a missing or fixed joint, which MuJoCo drops."""
    for name, joint in joints.items():
        if (mimic := joint.find("mimic")) is None or joint.get("type") == "fixed":
            continue
        if (leader := joints.get(mimic.get("joint", ""))) is None:
            raise ValueError(f"{name} mimics {mimic.get('joint')!r}, which is not a joint in it")
        if leader.get("type") == "fixed":
            equality = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name)
            equality.data[:5] = float(mimic.get("offset", 0)), 0, 0, 0, 0


def _restore_urdf_ranges(model: mujoco.MjModel, joints: dict[str, ElementTree.Element]) -> None:
    """Apply URDF's limits. MuJoCo drops soft limits, empty ranges and ranges with one bound."""
    for name, joint in joints.items():
        if joint.get("type") not in ("revolute", "prismatic"):
            continue
        if (limit := joint.find("limit")) is None:
            continue
        lower, upper, velocity = (float(limit.get(k, 0)) for k in ("lower", "upper", "velocity"))
        # Skip unset limits, which CAD exporters write as zeros.
        if lower == upper == 0 and (velocity == 0 or "upper" not in limit.attrib):
            continue
        if (soft := joint.find("safety_controller")) is not None:
            lower = max(lower, float(soft.get("soft_lower_limit", lower)))
            upper = min(upper, float(soft.get("soft_upper_limit", upper)))
        index = model.joint(name).id
        model.jnt_range[index], model.jnt_limited[index] = (lower, upper), True


def _delete_unused_elements(spec: mujoco.MjSpec) -> None:
    """Keep only geoms that give a body its mass or guide a tendon, so meshes are seldom needed."""
    flexible = [element for element in spec.equalities if element.type not in _RIGID_EQUALITIES]
    for element in [
        element for field in _UNUSED_ELEMENTS for element in getattr(spec, field)
    ] + flexible:
        spec.delete(element)
    wrap_names = {wrap.target.name for t in spec.tendons for wrap in t.path if wrap.target}
    for element in (*spec.geoms, *spec.sites, *spec.tendons):
        element.material = ""
    for geom in list(spec.geoms):
        body = geom.parent
        massless = geom.mass == 0 or (geom.density == 0 and np.isnan(geom.mass))
        guides_tendon = geom.name in wrap_names and not geom.meshname
        if (body.explicitinertial or massless or not _can_move(body)) and not guides_tendon:
            spec.delete(geom)
    needed = {geom.meshname for geom in spec.geoms}
    meshes = [mesh for mesh in spec.meshes if (mesh.name or Path(mesh.file).stem) not in needed]
    for element in (*meshes, *spec.materials, *spec.textures, *spec.hfields):
        spec.delete(element)


def _can_move(body: mujoco.MjsBody | None) -> bool:
    return body is not None and (bool(body.joints) or _can_move(body.parent))


def list_bodies_from_world(model: mujoco.MjModel, body_id: int) -> list[int]:
    """Return the ids of the bodies from the world to `body_id`, both included."""
    parents = list_bodies_from_world(model, int(model.body_parentid[body_id])) if body_id else []
    return [*parents, body_id]
