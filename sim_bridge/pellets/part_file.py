"""Read the vertices of a part's convex hull from an STL or OBJ file."""

from io import BytesIO
from pathlib import Path

import numpy as np

from separation.core.errors import ConfigError
from separation.core.files import read_bounded
from separation.hardware.part import MAX_PART_M, Part
from separation.hardware.signals import Array
from separation.sim_bridge.pellets.solids import compute_convex_hull

MAX_MESH_BYTES = 32 * 2**20
MESH_SUFFIXES = (".stl", ".obj")
_STL_HEADER_BYTES, _STL_TRIANGLE_BYTES = 84, 50


def read_part(part: Part) -> Part:
    """Return the part with the vertices of its mesh's convex hull instead of the file path."""
    if not part.needs_file:
        return part
    path = Path(str(part.mesh))
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise ConfigError(f"The mesh {path} is neither STL nor OBJ. Export it as one of them.")
    content = read_bounded(path, "mesh", MAX_MESH_BYTES, "Export a coarser mesh")
    vertices_m = part.mesh_scale * _read_vertices(content, path)
    if (size_m := np.ptp(vertices_m, axis=0).max()) > MAX_PART_M:
        raise ConfigError(
            f"The mesh {path} would be {size_m:.3g} m across, so it seems to be in millimetres. "
            "Set the part's mesh_scale to 0.001, or to 0.0254 for inches."
        )
    hull_m = np.unique(compute_convex_hull(vertices_m).reshape(-1, 3).round(8) + 0.0, axis=0)
    hull = tuple(map(tuple, hull_m.tolist()))
    return part.model_copy(update={"mesh": path.name, "mesh_scale": 1.0, "vertices_m": hull})


def _read_vertices(content: bytes, path: Path) -> Array:
    # Import lazily: trimesh takes most of a second to load, and few runs have a mesh.
    import trimesh

    file_type = path.suffix.lower().removeprefix(".")
    mesh_bytes = _trim_binary_stl(content, path) if file_type == "stl" else None
    if mesh_bytes is None:
        # Normalise whitespace, because trimesh skips OBJ lines that are indented or tab-separated.
        lines = content.decode("utf-8-sig", "replace").lower().splitlines()
        mesh_bytes = "".join(" ".join(line.split()) + "\n" for line in lines).encode()
    try:
        scene = trimesh.load_scene(
            BytesIO(mesh_bytes), file_type, process=False, maintain_order=True, skip_materials=True
        )
        vertices = np.vstack([mesh.vertices for mesh in scene.geometry.values()])
    except Exception:  # trimesh's parsers raise no common exception type.
        vertices = np.empty((0, 3))
    if len(vertices) < 4 or vertices.shape[1] != 3 or not np.isfinite(vertices).all():
        raise ConfigError(f"The mesh {path} is damaged or empty. Export it again as STL or OBJ.")
    return np.unique(vertices, axis=0).astype(float)


def _trim_binary_stl(content: bytes, path: Path) -> bytes | None:
    """Return a binary STL without trailing bytes, which trimesh rejects, or None for ASCII STL."""
    # In ASCII STL, any four characters read as this count give a size above MAX_MESH_BYTES.
    triangle_count = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    size = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * triangle_count
    if len(content) < size:
        return None
    extra_count, remainder = divmod(len(content) - size, _STL_TRIANGLE_BYTES)
    if not remainder and content[size:].strip(b"\0\x1a \r\n"):
        raise ConfigError(
            f"The mesh {path} declares {triangle_count} triangles, but has the size of "
            f"{triangle_count + extra_count}. Export it again as STL or OBJ."
        )
    return content[:size]
