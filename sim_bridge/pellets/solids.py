"""Geometry of a part, as it lies between the pads: thinnest along y, longest along x."""

from functools import cached_property

import mujoco
import numpy as np

from separation.core.errors import ConfigError
from separation.hardware.part import MAX_PART_M, MAX_VERTICES, Part
from separation.hardware.signals import Array
from separation.sim_bridge.pellets.mjcf import (
    format_mujoco_error,
    format_numbers,
    normalise_vector,
    to_rotation_matrix,
)

MAX_ROUND_ASPECT_RATIO = 1.2
"""A part with a lower ratio of length to width is packed as a disc."""
_SAMPLES_ACROSS = 14


class Solid:
    def __init__(self, part: Part) -> None:
        self.part, self.is_sphere = part, part.shape == "sphere"
        self._asset, radius_m, half_m = "", (part.diameter_m or 0) / 2, (part.length_m or 0) / 2
        self.can_roll = self.is_sphere or (part.shape != "mesh" and half_m >= radius_m)
        """Whether a curved side touches the pads. Only then does rolling friction apply."""
        if part.vertices_m:
            outline_m = _align_with_pads(np.array(part.vertices_m))
            self._asset = f'<mesh name="part" vertex="{format_numbers(outline_m.ravel())}"/>'
            self.geom = 'type="mesh" mesh="part"'
            self.size_m = np.ptp(outline_m, axis=0)
            self.semi_axes_m = _compute_enclosing_ellipse_m(outline_m[:, ::2])
        elif self.is_sphere:
            self.geom, self.size_m = f'size="{radius_m!r}"', np.full(3, 2 * radius_m)
            self.semi_axes_m = np.full(2, radius_m)
        else:
            shaft_m = half_m - radius_m * (part.shape == "capsule")
            axis = "1 0 0" if self.can_roll else "0 1 0"
            self.geom = f'type="{part.shape}" size="{radius_m!r} {shaft_m!r}" zaxis="{axis}"'
            self.size_m = 2 * np.where(np.array(axis.split()) == "1", half_m, radius_m)
            angles_rad = np.linspace(0, np.pi / 2, 19)
            arc_m = radius_m * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
            if self.can_roll:
                arc_m = arc_m * [part.shape == "capsule", 1] + [shaft_m, 0]
            self.semi_axes_m = _compute_enclosing_ellipse_m(arc_m)
        self._corner_m = outline_m.min(axis=0) if part.vertices_m else -self.size_m / 2
        self.thickness_m = float(self.size_m[1])
        self.is_round = bool(self.semi_axes_m[0] == self.semi_axes_m[1])
        self.radius_m = float(self.semi_axes_m[0])
        """Largest extent from the part's centre in the plane of the pads."""

    def build_assets_xml(self) -> str:
        return f"<asset>{self._asset}</asset>"

    @cached_property
    def density_kg_m3(self) -> float:
        return self.part.mass_kg / self._unit_density_model.body_mass[1]

    @cached_property
    def surface(self) -> tuple[Array, Array, float]:
        """Surface samples: points (k, 3), outward normals scaled by area (k, 3), and the spacing.

        Rays are cast along ±x, ±y and ±z. A hit is kept if the ray's axis dominates its normal.
        """
        data, normal = mujoco.MjData(self._unit_density_model), np.empty(3)
        mujoco.mj_kinematics(self._unit_density_model, data)
        spacing_m = float(np.sqrt(self.size_m[0] * self.size_m[2])) / _SAMPLES_ACROSS
        counts = np.rint(self.size_m / spacing_m).clip(1).astype(int)
        cell_m = self.size_m / counts
        points_m, areas_m2 = [], []
        for axis, sign in np.ndindex(3, 2):
            ray = np.eye(3)[axis] * (2 * sign - 1)
            for cell in np.ndindex(*np.where(ray, 1, counts)):
                start_m = self._corner_m + np.add(cell, 0.5) * cell_m - MAX_PART_M * ray
                hit_m = mujoco.mj_ray(
                    self._unit_density_model, data, start_m, ray, None, True, -1, None, normal
                )
                if hit_m > 0 and np.abs(normal).argmax() == axis:
                    points_m.append(start_m + hit_m * ray)
                    areas_m2.append(normal * cell_m.prod() / cell_m[axis] / abs(normal[axis]))
        return np.array(points_m, np.float32), np.array(areas_m2, np.float32), spacing_m

    @cached_property
    def _unit_density_model(self) -> mujoco.MjModel:
        """A model of the part alone with density 1, so that its mass equals its volume."""
        body = f'<worldbody><body><geom {self.geom} density="1"/></body></worldbody>'
        return mujoco.MjModel.from_xml_string(f"<mujoco>{self.build_assets_xml()}{body}</mujoco>")


def compute_convex_hull(vertices_m: Array) -> Array:
    """Return the triangles (k, 3, 3) of the convex hull, about its centre of mass."""
    spec = mujoco.MjSpec()
    # Centred and scaled to millimetres, since MuJoCo keeps vertices in single precision.
    vertices_mm = 1e3 * (vertices_m - vertices_m.mean(axis=0))
    spec.add_mesh(name="part", uservert=vertices_mm.ravel(), maxhullvert=MAX_VERTICES)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="part")
    try:
        if np.linalg.matrix_rank(vertices_mm, 1e-3) < 3:
            raise ValueError("it is flat, or thinner than a micrometre")
        model = spec.compile()
    except ValueError as error:
        raise ConfigError(
            f"The part's mesh has no convex hull: {format_mujoco_error(error)}. "
            "Give a solid, in metres."
        ) from None
    return model.mesh_vert[model.mesh_face] @ to_rotation_matrix(model.mesh_quat[0]).T / 1e3


def _align_with_pads(vertices_m: Array) -> Array:
    """Return the hull's vertices, rotated so that y is its thinnest axis and x its longest."""
    triangles_m = compute_convex_hull(vertices_m)
    hull_m = np.unique(triangles_m.reshape(-1, 3), axis=0)
    normals = np.cross(*(triangles_m[:, 1:] - triangles_m[:, :1]).transpose(1, 0, 2))
    normals = normals[(lengths := np.linalg.norm(normals, axis=1)) > 0] / lengths[lengths > 0, None]
    thin_axis = normals[np.ptp(hull_m @ normals.T, axis=0).round(7).argmin()]
    flat_m = hull_m - np.outer(hull_m @ thin_axis, thin_axis)
    long_axis = np.linalg.svd(flat_m, full_matrices=False)[2][0]
    if np.ptp(flat_m @ long_axis) < MAX_ROUND_ASPECT_RATIO * np.ptp(
        flat_m @ np.cross(long_axis, thin_axis)
    ):
        # The principal axis of a near-round part depends on rounding, so use the farthest vertex.
        long_axis = normalise_vector(flat_m[np.linalg.norm(flat_m, axis=1).round(7).argmax()])
    return (hull_m @ np.column_stack([long_axis, thin_axis, np.cross(long_axis, thin_axis)])).round(
        8
    ) + 0.0


def _compute_enclosing_ellipse_m(outline_m: Array) -> Array:
    """Return the semi-axes of an ellipse centred on the origin that encloses `outline_m`."""
    semi_axes_m = np.abs(outline_m).max(axis=0)
    if semi_axes_m[0] < MAX_ROUND_ASPECT_RATIO * semi_axes_m[1]:
        semi_axes_m = np.ones(2)
    return semi_axes_m * np.linalg.norm(outline_m / semi_axes_m, axis=1).max()
