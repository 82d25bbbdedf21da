"""Parts other than the pellet, against geometry and statics."""

import itertools
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from separation.core.errors import ConfigError
from separation.hardware.part import PARTS, Part
from separation.sim_bridge.pellets.grasps import make_grasps
from separation.sim_bridge.pellets.mjcf import to_rotation_matrix
from separation.sim_bridge.pellets.model import SimulationConfig
from separation.sim_bridge.pellets.part_file import read_part
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.scene import load_simulation_config
from separation.sim_bridge.pellets.skin import compute_solid_taxel_forces_n
from separation.sim_bridge.pellets.solids import Solid
from tests.sim_bridge.pellets.test_physics import FRICTIONLESS, create_pinching_plant
from tests.sim_bridge.pellets.test_skin import IDEAL

ALL_PARTS = PARTS | {
    "capsule": Part(shape="capsule", diameter_m=0.004, length_m=0.010, mass_kg=0.00015),
    "pin": Part(shape="cylinder", diameter_m=0.003, length_m=0.008, mass_kg=0.0004),
}
NON_PELLET_NAMES = [name for name in ALL_PARTS if name != "pellet"]
BRICK_MM = np.array(list(itertools.product((0, 3), (0, 9), (0, 5))), float)


@cache
def load_part_config(name):
    return load_simulation_config(None, ALL_PARTS[name])


@pytest.mark.parametrize(
    ("name", "thickness_mm", "volume_mm3", "area_mm2"),
    [
        ("tablet", 3, math.pi * 16 * 3, 2 * math.pi * 16 + math.pi * 8 * 3),
        ("m3-nut", 2.4, 0.75**0.5 * 5.5**2 * 2.4, 3**0.5 * 5.5**2 + 12**0.5 * 5.5 * 2.4),
        ("capsule", 4, math.pi * (4 * 6 + 32 / 3), math.pi * 4 * 10),
        ("pin", 3, math.pi * 2.25 * 8, math.pi * (2 * 2.25 + 3 * 8)),
    ],
)
def test_solid_size_volume_and_area_match_geometry(name, thickness_mm, volume_mm3, area_mm2):
    solid = load_part_config(name).solid
    points_m, areas_m2, _ = solid.surface
    assert 1e3 * solid.thickness_m == pytest.approx(thickness_mm, rel=1e-4)
    assert 1e3 * np.ptp(points_m[:, 1]) == pytest.approx(thickness_mm, rel=0.02)
    assert 1e9 * solid.part.mass_kg / solid.density_kg_m3 == pytest.approx(volume_mm3, rel=1e-3)
    # A curved side has few surface samples, so its area needs a larger tolerance.
    tolerance = 0.15 if solid.can_roll else 0.05
    assert 1e6 * np.linalg.norm(areas_m2, axis=1).sum() == pytest.approx(area_mm2, rel=tolerance)


@pytest.mark.parametrize("name", NON_PELLET_NAMES)
def test_gripped_part_loads_skin_fully_and_does_not_creep(name):
    scene = load_part_config(name).scene
    gapless = scene.skin.model_copy(update={"taxel_m": scene.skin.pitch_m})
    sim_config = SimulationConfig(scene=scene.model_copy(update={"skin": gapless}))
    randomisation = replace(FRICTIONLESS, rolling_friction=(0.1, 0.1), **IDEAL)
    plant = create_pinching_plant([(0, 0)], randomisation, sim_config)
    plant.enable_gravity()
    positions_m = []
    for duration_s in (0.5, 10.0):
        plant.advance(duration_s, np.array([scene.hand.grasp.squeeze_rad]))
        positions_m.append((contacts := plant.compute_contacts()).on_pads_m[0, 0, 0])
    assert contacts.has_exact_count(1)[0]
    # The slip limit is the same as for pellets in test_physics.py.
    assert np.linalg.norm(positions_m[1] - positions_m[0]) < 0.00015
    assert contacts.force_n[0, 0] == pytest.approx(1.5, rel=0.1)
    skin_n = plant.measure_skin_n(contacts, np.zeros(16))
    assert skin_n.sum() == pytest.approx(contacts.force_n[0, 0], rel=0.01)


@pytest.mark.parametrize("name", NON_PELLET_NAMES)
def test_grasp_holds_more_than_max_target_in_one_layer(name):
    sim_config = load_part_config(name)
    pellets_m = make_grasps("training", 0, range(2), sim_config=sim_config).pellets_m
    assert (np.isfinite(pellets_m[..., 0]).sum(axis=1) >= 4).all()
    assert np.nanmedian(np.abs(pellets_m[..., 1])) < sim_config.solid.thickness_m / 2


@pytest.mark.parametrize(("tilt_rad", "across_m"), [(0, 0.002), (0.1, 0.002), (0.01, 0.008)])
def test_tablet_taxel_forces_match_numerical_integration(tilt_rad, across_m):
    step_m, up_m, depth_m = 2e-5, 0.001, 4e-5
    axis_m = np.arange(-0.01 + step_m / 2, 0.01, step_m)
    under = np.hypot(axis_m - across_m, axis_m[:, None] - up_m) < 0.004
    sunk_m = np.maximum(depth_m - tilt_rad * (axis_m - across_m), 0)
    spring_n = 500e6 * sunk_m * under * step_m**2
    on_taxel = np.abs(axis_m - np.array([[-0.006], [-0.002], [0.002], [0.006]])) < 0.00125

    parameters = Randomisation(**IDEAL).sample([np.random.default_rng(0)])
    axes = to_rotation_matrix([[[np.cos(tilt_rad / 2), 0, 0, np.sin(tilt_rad / 2)]]])
    centre_m = np.array([[[across_m - 0.0015 * tilt_rad, 0.0045 - depth_m, up_m]]])
    force_n = np.full((1, 1), spring_n.sum())
    actual_n = compute_solid_taxel_forces_n(
        centre_m, axes, force_n, parameters, load_part_config("tablet")
    )[0]
    assert actual_n == pytest.approx(on_taxel @ spring_n @ on_taxel.T, abs=0.02 * spring_n.sum())


def encode_mesh(file_name, vertices):
    triangles = np.array(list(itertools.combinations(vertices, 3)), np.float32)
    if file_name == "binary.STL":
        faces = b"".join(bytes(12) + triangle.tobytes() + bytes(2) for triangle in triangles)
        return b"solid".ljust(80) + len(triangles).to_bytes(4, "little") + faces
    if file_name.endswith("obj"):
        text = "".join(f"v {x} {y} {z}\r\n" for x, y, z in triangles.reshape(-1, 3))
        text += "".join(f"f {i + 1} {i + 2} {i + 3}\r\n" for i in range(0, 3 * len(triangles), 3))
        return text.encode()
    facets = ("".join(f"  VERTEX {x} {y} {z}\r\n" for x, y, z in item) for item in triangles)
    text = "".join(f"FACET NORMAL 0 0 0\nOUTER LOOP\n{item}ENDLOOP\nENDFACET\n" for item in facets)
    return f"SOLID part\n{text}ENDSOLID part\n".encode()


@pytest.mark.parametrize(
    ("file_name", "modify"),
    [
        ("binary.STL", lambda data: data + b"\n"),
        ("binary.STL", lambda data: data + bytes(100)),
        ("binary.STL", lambda data: data + b"endsolid part\r\n"),
        ("binary.STL", lambda data: b"COLOR=\xff\x80\x00\xff" + data[10:]),
        ("text.stl", lambda data: data.replace(b"part", b"Geh\xe4use vertex")),
        ("text.stl", lambda data: data + data),
        ("text.obj", lambda data: b"\xef\xbb\xbf" + data.replace(b"\r\n", b"\r")),
        ("text.obj", lambda data: data.replace(b"v ", b"  v\t")),
        ("text.obj", lambda data: b"mtllib gone.mtl\n" + data.replace(b"f 4 ", b"usemtl a\nf 4 ")),
        ("text.obj", lambda data: data.partition(b"f ")[0].replace(b"\r", b" 0.5 0.5 0.5")),
        ("text.obj", lambda data: data.partition(b"f 7 ")[0]),
    ],
    ids=[
        *("newline", "padding", "trailer", "color", "latin-1", "two-solids", "bom", "tabs"),
        *("materials", "colored-points", "unused-vertices"),
    ],
)
def test_mesh_from_another_exporter_gives_same_hull(file_name, modify, tmp_path):
    hulls = []
    for content in (encode_mesh(file_name, BRICK_MM), modify(encode_mesh(file_name, BRICK_MM))):
        (path := tmp_path / file_name).write_bytes(content)
        hulls.append(read_part(Part(shape="mesh", mesh=str(path), mesh_scale=1e-3, mass_kg=1e-4)))
    assert hulls[0] == hulls[1]
    assert Solid(hulls[1]).size_m == pytest.approx([0.009, 0.003, 0.005], rel=1e-3)


@pytest.mark.parametrize("file_name", ["binary.STL", "text.stl", "text.obj"])
def test_rotated_mesh_is_aligned_with_pads(file_name, tmp_path):
    inside = [[1, 1, 1]]
    vertices = np.vstack([BRICK_MM, inside]) @ to_rotation_matrix([0.5, 0.1, 0.7, 0.5]) + 40
    (tmp_path / file_name).write_bytes(encode_mesh(file_name, vertices))
    part = read_part(
        Part(shape="mesh", mesh=str(tmp_path / file_name), mesh_scale=1e-3, mass_kg=1e-4)
    )
    assert len(part.vertices_m) == 8
    assert Solid(part).size_m == pytest.approx([0.009, 0.003, 0.005], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.step", b"", "neither STL nor OBJ"),
        ("a.stl", encode_mesh("binary.STL", BRICK_MM)[:-9], "damaged or empty"),
        ("a.stl", encode_mesh("text.stl", BRICK_MM)[:2000], "damaged or empty"),
        ("a.stl", encode_mesh("binary.STL", BRICK_MM) + b"\x01" * 100, "56 triangles.*of 58"),
        ("a.obj", b"v 0,1 0,2 0,3\n" * 4, "damaged or empty"),
        ("a.obj", encode_mesh("obj", BRICK_MM * [1, 1, 0]), "flat"),
    ],
    ids=["step", "truncated", "truncated-ascii", "wrong-count", "commas", "flat"],
)
def test_read_part_invalid_mesh_raises_config_error(name, content, expected_message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=expected_message):
        read_part(Part(shape="mesh", mesh=str(tmp_path / name), mesh_scale=1e-3, mass_kg=1e-4))
