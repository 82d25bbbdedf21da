"""Project 3D shapes onto a canvas with the painter's algorithm, without a display or OpenGL."""

import numpy as np

from separation.hardware.signals import Array
from separation.viewer.canvas import Canvas
from separation.viewer.colours import BACKGROUND, TEXT, blend_colours
from separation.viewer.scene import Camera, Shape

_LIGHT_DIRECTION = np.array([-0.35, 0.75, -0.56])
"""The direction towards the light in the camera frame (right, up, forward)."""
_NEAR_PLANE_M = 0.01
_SHADING_STEPS = 10
_CUBE_FACES = np.array(
    [
        np.roll([(x, y, side) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))[::side]], axis, 1)
        for axis in range(3)
        for side in (-1, 1)
    ]
)
"""The faces of a cube with half extent 1, in the format of `Shape.faces_m`."""


class Rasteriser:
    def __init__(self, camera: Camera, width: int, height: int) -> None:
        self._camera_m = np.array(camera.position_m)
        forward = camera.look_at_m - self._camera_m
        right = np.cross(forward, (0, 0, 1))
        axes = np.array([right, np.cross(right, forward), forward])
        self._axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        self._focal_length_px = height / 2 / np.tan(camera.field_of_view_rad / 2)
        self._centre_px = np.array([width, height]) / 2

    def draw_shapes(self, canvas: Canvas, shapes: list[Shape]) -> None:
        shape_centres = [
            (shape, self._axes @ (shape.position_m - self._camera_m)) for shape in shapes
        ]
        shape_centres.sort(key=lambda pair: (not pair[0].is_background, -pair[1][2]))
        for shape, centre_m in shape_centres:
            if centre_m[2] > _NEAR_PLANE_M + np.linalg.norm(shape.size_m):
                draw = self._draw_capsule if shape.kind == "capsule" else self._draw_faces
                draw(canvas, shape, centre_m, (self._axes @ shape.axes).T)

    def _project_points(self, points_m: Array) -> Array:
        return (
            self._centre_px
            + self._focal_length_px * points_m[..., :2] * (1, -1) / points_m[..., 2:]
        )

    def _draw_faces(self, canvas: Canvas, shape: Shape, centre_m: Array, axes: Array) -> None:
        for local_m in shape.faces_m or _CUBE_FACES * shape.size_m:
            # Sum over all edges (Newell's method), because any three vertices may be collinear.
            normal = np.cross(local_m, np.roll(local_m, -1, axis=0)).sum(axis=0) @ axes
            face_m = centre_m + local_m @ axes
            if normal @ face_m[0] < 0:
                corners, illumination = (
                    self._project_points(face_m),
                    normal @ _LIGHT_DIRECTION / np.linalg.norm(normal),
                )
                colour = blend_colours(shape.colour, TEXT, 0.16 * (1 - illumination))
                canvas.draw_polygon(corners, colour, shape.opacity)
                canvas.draw_line([*corners, corners[0]], blend_colours(colour, TEXT, 0.2), 0.5)

    def _draw_capsule(self, canvas: Canvas, shape: Shape, centre_m: Array, axes: Array) -> None:
        """Shade a capsule with smaller and lighter silhouettes offset towards the light."""
        radius_m, half_length_m = shape.size_m
        ends_m = centre_m + np.outer((-half_length_m, half_length_m), axes[2])
        for fraction in np.arange(_SHADING_STEPS) / _SHADING_STEPS:
            ends = self._project_points(
                ends_m + 0.5 * fraction * radius_m * _LIGHT_DIRECTION * (1, 1, 0)
            )
            radii = (
                self._focal_length_px
                * radius_m
                * np.sqrt(1 - fraction)
                * (1 - fraction / 2)
                / ends_m[:, 2]
            )
            colour = blend_colours(
                blend_colours(shape.colour, TEXT, 0.2),
                blend_colours(shape.colour, BACKGROUND, 0.4),
                fraction,
            )
            for end, radius in zip(ends, radii, strict=True):
                canvas.draw_disc(end, radius, colour)
            along = ends[1] - ends[0]
            if length := np.linalg.norm(along):
                across = np.outer(radii, (-along[1], along[0])) / length
                canvas.draw_polygon([*(ends + across), *(ends - across)[::-1]], colour)
