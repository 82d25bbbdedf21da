"""Convert the MuJoCo geometry of a part in the pellet task to a `Shape`."""

import mujoco
import numpy as np

from separation.hardware.signals import Array
from separation.sim_bridge.pellets.mjcf import to_rotation_matrix
from separation.sim_bridge.pellets.solids import Solid
from separation.viewer.colours import GROUND_TRUTH
from separation.viewer.scene import Shape

CYLINDER_SIDES = 24


def create_part_shape(solid: Solid) -> Shape:
    """Return the part's shape at the origin. Its `axes` rotate the geom's frame into the body's."""
    xml = f"<mujoco>{solid.build_assets_xml()}<worldbody><geom {solid.geom}/></worldbody></mujoco>"
    model = mujoco.MjModel.from_xml_string(xml)
    geom, shape = model.geom(0), solid.part.shape
    radius_m, half_length_m, _ = geom.size.tolist()
    axes, origin_m = to_rotation_matrix(geom.quat), np.zeros(3)
    if shape in ("sphere", "capsule"):
        return Shape("part", "capsule", (radius_m, half_length_m), origin_m, GROUND_TRUTH, axes)
    faces_m = (
        _compute_cylinder_faces(radius_m, half_length_m)
        if shape == "cylinder"
        else _extract_mesh_faces(model)
    )
    size_m = tuple(np.abs(np.concatenate(faces_m)).max(axis=0))
    return Shape("part", "polyhedron", size_m, origin_m, GROUND_TRUTH, axes, faces_m=faces_m)


def _compute_cylinder_faces(radius_m: float, half_length_m: float) -> tuple[Array, ...]:
    angles_rad = np.linspace(0, 2 * np.pi, CYLINDER_SIDES, endpoint=False)
    rim_m = radius_m * np.column_stack([np.cos(angles_rad), np.sin(angles_rad), 0 * angles_rad])
    low_m, high_m = (rim_m + np.array([0, 0, z_m]) for z_m in (-half_length_m, half_length_m))
    sides_m = [[low_m[i - 1], low_m[i], high_m[i], high_m[i - 1]] for i in range(CYLINDER_SIDES)]
    return low_m[::-1], high_m, *np.array(sides_m)


def _extract_mesh_faces(model: mujoco.MjModel) -> tuple[Array, ...]:
    """Return the convex hull's polygons, in which MuJoCo has merged coplanar triangles."""
    vertices_m = model.mesh_vert[model.mesh_polyvert].astype(float)
    return tuple(np.split(vertices_m, model.mesh_polyvertadr[1:]))
