"""Taxel forces from a Winkler foundation model, and the paper's 9×9 map of contact positions.

Points are (across, up) from the centre of the forefinger's pad. Row indices increase upwards and
column indices across.
"""

from functools import cache

import numpy as np

from separation.hardware.signals import Array
from separation.sim_bridge.pellets.fingers import PAD_HALF_THICKNESS_M
from separation.sim_bridge.pellets.model import NOMINAL, SimulationConfig
from separation.sim_bridge.pellets.randomisation import DomainParameters

TAXELS_PER_SIDE = NOMINAL.scene.skin.rows
"""Rows, and also columns, of the bundled skin."""
NOMINAL_SCALE_PER_N = 85.0
"""Calibrated gain in raw counts per newton: the midpoint of Randomisation.skin_scale_per_n."""
MAP_POINTS = 9

_TABLE_CELLS = 400
_NEWTON_ITERATIONS = 6


def compute_taxel_forces_n(
    points_m: Array,
    forces_n: Array,
    parameters: DomainParameters,
    sim_config: SimulationConfig = NOMINAL,
) -> Array:
    """Return true taxel forces (n, rows, cols) for spheres at (n, k, 2) with forces (n, k)."""
    env_ids, slots = np.nonzero(forces_n > 0)
    force_n, grid, sphere_radius_m = (
        forces_n[env_ids, slots],
        sim_config.scene.skin,
        sim_config.solid.radius_m,
    )
    across_m, up_m = _to_skin_frame(points_m[env_ids, slots, None], parameters, env_ids)
    # F = πERδ², and a sphere at indentation δ has a contact radius of √(2Rδ).
    depth_m = np.sqrt(
        force_n / (np.pi * parameters["skin_elasticity_pa_m"][env_ids, 0] * sphere_radius_m)
    )
    radius_m = np.sqrt(2 * sphere_radius_m * depth_m)

    def compute_table_indices(centre_m: Array, taxel_count: int) -> Array:
        edges_m = _compute_taxel_edges_m(taxel_count, grid.pitch_m, grid.taxel_m)
        edges = np.clip((edges_m - centre_m) / radius_m[:, None], -1, 1)
        return np.rint((edges + 1) * (_TABLE_CELLS / 2)).astype(np.intp)

    rows, cols = compute_table_indices(up_m, grid.rows), compute_table_indices(across_m, grid.cols)
    cumulative = _build_pressure_table()[rows[:, :, None], cols[:, None, :]]
    strips = cumulative[:, 1::2] - cumulative[:, ::2]
    forces_by_slot_n = np.zeros((*forces_n.shape, grid.rows, grid.cols), np.float32)
    forces_by_slot_n[env_ids, slots] = (strips[:, :, 1::2] - strips[:, :, ::2]) * force_n[
        :, None, None
    ]
    return forces_by_slot_n.sum(axis=1)


def compute_solid_taxel_forces_n(
    centres_m: Array,
    axes: Array,
    forces_n: Array,
    parameters: DomainParameters,
    sim_config: SimulationConfig,
) -> Array:
    """Return true taxel forces (n, rows, cols) for convex parts with normal forces (n, k).

    `centres_m` (n, k, 3) and `axes` (n, k, 3, 3) are their poses in the pad frame. Each part keeps
    its orientation and indents the foundation until the reaction equals its normal force.
    """
    env_ids, slots = np.nonzero(forces_n > 0)
    grid, (points_m, areas_m2, spacing_m) = sim_config.scene.skin, sim_config.solid.surface
    rotations = axes[env_ids, slots].astype(np.float32)
    surface_m = rotations @ points_m.T + centres_m[env_ids, slots, :, None].astype(np.float32)
    heights_m = surface_m[:, 1] - np.float32(PAD_HALF_THICKNESS_M)
    over_face = (np.abs(surface_m[:, ::2]) <= sim_config.face_half_size_m[:, None]).all(axis=1)
    projected_areas_m2 = np.maximum(-rotations[:, 1] @ areas_m2.T, 0) * over_face
    # A part that touches only the pad's edge or side has no point near the face, and reads 0.
    projected_areas_m2 *= np.abs(heights_m) < sim_config.solid.thickness_m / 3
    part, point = np.nonzero(projected_areas_m2)
    height_m, projected_m2 = heights_m[part, point], projected_areas_m2[part, point]

    # Newton's method converges from above, since the indented volume is convex in level_m.
    volume_m3 = forces_n[env_ids, slots] / parameters["skin_elasticity_pa_m"][env_ids, 0]
    contact_m2 = projected_m2
    for _ in range(_NEWTON_ITERATIONS):
        area_m2 = np.bincount(part, contact_m2, len(slots))
        level_m = (volume_m3 + np.bincount(part, contact_m2 * height_m, len(slots))) / (
            area_m2 + 1e-30
        )
        contact_m2 = projected_m2 * (height_m < level_m[part])
    indentation_m3 = contact_m2 * (level_m[part] - height_m)
    part, point, indentation_m3 = (
        values[contact_m2 > 0] for values in (part, point, indentation_m3)
    )
    force_n = (
        forces_n[env_ids, slots][part] * indentation_m3 / np.bincount(part, indentation_m3)[part]
    )

    def compute_overlap_fractions(centre_m: Array, taxel_count: int) -> Array:
        """Return the fraction of each point's square surface patch that covers each taxel."""
        edges_m = _compute_taxel_edges_m(taxel_count, grid.pitch_m, grid.taxel_m)
        cumulative = np.clip((edges_m - centre_m) / spacing_m, -0.5, 0.5)
        return cumulative[:, 1::2] - cumulative[:, ::2]

    across_m, up_m = _to_skin_frame(surface_m[part, ::2, point][:, None], parameters, env_ids[part])
    rows_n, cols = (
        compute_overlap_fractions(up_m, grid.rows) * force_n[:, None],
        compute_overlap_fractions(across_m, grid.cols),
    )
    taxels_n = np.zeros((len(forces_n), grid.rows, grid.cols))
    contact_env_ids, starts = np.unique(env_ids[part], return_index=True)
    taxels_n[contact_env_ids] = np.add.reduceat(rows_n[:, :, None] * cols[:, None], starts)
    return taxels_n


def measure_taxels_n(true_n: Array, parameters: DomainParameters, noise: Array) -> Array:
    """Return calibrated readings in N, with gain errors, offsets and standard normal `noise`."""
    scale = parameters["skin_scale_per_n"] + parameters["taxel_scale_offset_per_n"]
    counts = scale * true_n.reshape(scale.shape) + parameters["taxel_offset"]
    counts += parameters["taxel_noise"] * noise
    return (counts / NOMINAL_SCALE_PER_N).reshape(true_n.shape)


def compute_contact_map(
    points_m: Array, touching: Array, sim_config: SimulationConfig = NOMINAL
) -> Array:
    """Return maps (n, 9, 9) of the pad's face, with each contact (n, k, 2) spread bilinearly."""
    grid_position = (np.clip(points_m / sim_config.face_half_size_m, -1, 1) + 1) * (
        (MAP_POINTS - 1) / 2
    )
    distance = np.abs(
        grid_position.astype(np.float32)[..., None] - np.arange(MAP_POINTS, dtype=np.float32)
    )
    weights = np.maximum(1 - distance, 0)
    return (weights[:, :, 1] * touching[..., None]).transpose(0, 2, 1) @ weights[:, :, 0]


def _to_skin_frame(
    points_m: Array, parameters: DomainParameters, env_ids: Array
) -> tuple[Array, Array]:
    """Transform points (k, 1, 2) from the pad frame to the misaligned skin: two arrays (k, 1)."""
    across_m, up_m = np.moveaxis(points_m - parameters["skin_shift_m"][env_ids, None], -1, 0)
    angle_rad = np.radians(parameters["skin_turn_deg"][env_ids])
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return cos * across_m + sin * up_m, cos * up_m - sin * across_m


@cache
def _compute_taxel_edges_m(taxel_count: int, pitch_m: float, taxel_m: float) -> Array:
    centres_m = (np.arange(taxel_count) - (taxel_count - 1) / 2) * pitch_m
    return (centres_m[:, None] + np.array([-0.5, 0.5]) * taxel_m).ravel()


@cache
def _build_pressure_table() -> Array:
    """Return the summed-area table of a paraboloid pressure distribution with a total of 1.

    Four look-ups give its integral over any rectangle.
    """
    cell_centres = (np.arange(_TABLE_CELLS) + 0.5) * 2 / _TABLE_CELLS - 1
    pressure = np.maximum(1 - cell_centres[:, None] ** 2 - cell_centres**2, 0)
    return np.pad(pressure.cumsum(0).cumsum(1) / pressure.sum(), (1, 0)).astype(np.float32)
