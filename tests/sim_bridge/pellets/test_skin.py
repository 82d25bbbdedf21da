from dataclasses import replace

import numpy as np
import pytest

from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.skin import (
    compute_contact_map,
    compute_taxel_forces_n,
    measure_taxels_n,
)
from tests.sim_bridge.pellets.test_physics import FRICTIONLESS, create_pinching_plant

IDEAL = {
    "skin_shift_m": (0, 0),
    "skin_turn_deg": (0, 0),
    "skin_elasticity_pa_m": (500e6, 500e6),
    "skin_scale_per_n": (85, 85),
    "taxel_scale_offset_per_n": (0, 0),
    "taxel_offset": (0, 0),
}


def simulate_taxels_n(point_m, force_n, **ranges):
    parameters = Randomisation(**IDEAL | ranges).sample([np.random.default_rng(0)])
    return compute_taxel_forces_n(np.array([[point_m]]), np.array([[force_n]]), parameters)[0]


def test_taxels_under_pellets_read_their_contact_forces():
    positions_m = {(0, 0): (-0.006, -0.006), (0, 3): (0.006, -0.006), (3, 2): (0.002, 0.006)}
    plant = create_pinching_plant(list(positions_m.values()), replace(FRICTIONLESS, **IDEAL))
    contacts = plant.compute_contacts()
    skin_n = plant.measure_skin_n(contacts, np.zeros(16))[0]
    assert [skin_n[index] for index in positions_m] == pytest.approx(
        contacts.force_n[0, :3], rel=0.03
    )
    assert skin_n.sum() == pytest.approx(contacts.force_n.sum(), rel=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_taxel_forces_match_numerical_integration(seed):
    generator = np.random.default_rng(seed)
    point_m, depth_m = generator.uniform(-0.007, 0.007, 2), generator.uniform(0.0003, 0.001)
    step_m = 1e-5
    axis_m = np.arange(-0.011 + step_m / 2, 0.011, step_m)
    distance2 = (axis_m[:, None] - point_m[1]) ** 2 + (axis_m - point_m[0]) ** 2
    spring_n = 100e6 * np.maximum(depth_m - distance2 / (2 * 0.003), 0) * step_m**2
    on_taxel = np.abs(axis_m - np.array([[-0.006], [-0.002], [0.002], [0.006]])) < 0.00125
    expected_n = on_taxel @ spring_n @ on_taxel.T
    actual_n = simulate_taxels_n(point_m, spring_n.sum(), skin_elasticity_pa_m=(100e6, 100e6))
    assert actual_n == pytest.approx(expected_n, abs=0.01 * spring_n.sum())


@pytest.mark.parametrize("point_m", [(0, 0), (0.004, -0.004), (0.0095, 0.002), (0.002, 0.0105)])
def test_light_contact_outside_taxels_reads_zero(point_m):
    assert simulate_taxels_n(point_m, 0.02).max() == 0


def test_measure_taxels_follows_published_error_model():
    ranges = {"skin_scale_per_n": (70, 70), "taxel_offset": (2, 2), "taxel_noise": (1.5, 1.5)}
    parameters = Randomisation(**IDEAL | ranges).sample([np.random.default_rng(0)])
    read_n = measure_taxels_n(np.full((1, 4, 4), 0.5), parameters, np.full(16, -2.0))
    assert read_n == pytest.approx(np.full((1, 4, 4), (70 * 0.5 + 2 - 1.5 * 2) / 85))


def test_contact_map_preserves_positions_and_count():
    points_m = np.random.default_rng(0).uniform(-0.01, 0.01, (50, 3, 2))
    maps = compute_contact_map(points_m, np.tile([True, False, False], (50, 1)))
    across_m = maps.sum(axis=1) @ np.linspace(-0.010, 0.010, 9)
    up_m = maps.sum(axis=2) @ np.linspace(-0.011, 0.011, 9)
    assert np.column_stack([across_m, up_m]) == pytest.approx(points_m[:, 0], abs=1e-7)
    assert compute_contact_map(points_m, np.ones((50, 3), bool)).sum(axis=(1, 2)) == pytest.approx(
        3
    )
