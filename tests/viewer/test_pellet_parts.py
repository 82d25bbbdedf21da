"""Check a part's drawn shape against its configured dimensions."""

import numpy as np
import pytest

from separation.hardware.part import PARTS, Part
from separation.sim_bridge.pellets.solids import Solid
from separation.viewer.canvas import Canvas
from separation.viewer.pellet_parts import CYLINDER_SIDES, create_part_shape
from separation.viewer.rasteriser import Rasteriser
from separation.viewer.scene import Camera

ROD = Part(shape="cylinder", diameter_m=0.004, length_m=0.009, mass_kg=2e-4)


@pytest.mark.parametrize(
    ("part", "faces", "size_mm", "volume_mm3"),
    [
        (PARTS["tablet"], CYLINDER_SIDES + 2, (8, 3, 8), np.pi * 4**2 * 3),
        (ROD, CYLINDER_SIDES + 2, (9, 4, 4), np.pi * 2**2 * 9),
        (PARTS["m3-nut"], 8, (11 / 3**0.5, 2.4, 5.5), 3**0.5 / 2 * 5.5**2 * 2.4),
    ],
)
def test_create_part_shape_matches_face_count_size_and_volume(part, faces, size_mm, volume_mm3):
    shape = create_part_shape(Solid(part))
    faces_mm = [1e3 * face_m @ shape.axes.T for face_m in shape.faces_m]
    assert len(faces_mm) == faces
    assert np.ptp(np.concatenate(faces_mm), axis=0) == pytest.approx(size_mm, abs=0.01)
    # The volume is signed, so a face with clockwise winding would reduce it.
    tetrahedra = [
        np.linalg.det(face[[0, i - 1, i]]) for face in faces_mm for i in range(2, len(face))
    ]
    assert sum(tetrahedra) / 6 == pytest.approx(volume_mm3, rel=0.015)


def test_create_part_shape_capsule_is_along_x_and_length_includes_caps():
    shape = create_part_shape(Solid(ROD.model_copy(update={"shape": "capsule"})))
    assert shape.size_m == pytest.approx((0.002, 0.0025))
    assert abs(shape.axes[0, 2]) == pytest.approx(1)


def test_rasteriser_nut_along_axis_draws_one_hexagon():
    canvas, rasteriser = Canvas(), Rasteriser(Camera((0, -0.1, 0), (0, 0, 0)), 400, 400)
    rasteriser.draw_shapes(canvas, [create_part_shape(Solid(PARTS["m3-nut"]))])
    assert [
        len(primitive.points) // 2 for primitive in canvas.primitives if primitive.kind == "polygon"
    ] == [6]
