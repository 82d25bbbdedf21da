"""RegraspPlant against analytical statics."""

from dataclasses import replace

import numpy as np
import pytest

from separation.hardware.lift import LIFT_M, LIFT_S, compute_height_command_m
from separation.hardware.signals import TICK_S
from separation.sim_bridge.regrasp.gel import compute_marker_field_m
from separation.sim_bridge.regrasp.plant import TIMESTEP_S, RegraspPlant
from separation.sim_bridge.regrasp.scenes import EVALUATION, SCENES, draw_layout

G_M_S2, BAR_KG, PAD_FRICTION = 9.81, 0.00525, 1.5


def create_plant(
    load_kg, position_m=0.0, friction=0.14, num_envs=None, timestep_s=TIMESTEP_S, **fields
):
    """Return a plant with one bar for each value given."""
    columns = np.broadcast_arrays(load_kg, position_m, friction, np.zeros(num_envs or 1))[:3]
    layout = replace(draw_layout(SCENES["bar"], EVALUATION, 0, 0), length_m=[0.02], **fields)
    layouts = [
        replace(layout, mass_kg=[kg], position_m=[m], friction=[mu])
        for kg, m, mu in zip(*columns, strict=True)
    ]
    plant = RegraspPlant(SCENES["bar"], len(layouts), timestep_s)
    plant.reset(np.arange(len(layouts)), layouts)
    plant.advance(0.1)
    return plant


def run_lift(plant, position_m, force_n):
    plant.set_pad_positions(position_m)
    plant.set_grip_force(force_n)
    for tick in range(round(LIFT_S / TICK_S)):
        plant.move_pads(position_m + 1j * compute_height_command_m(tick * TICK_S))
        plant.advance(TICK_S)
    plant.advance(0.2)


def compute_min_force_n(load_kg):
    return (load_kg + BAR_KG) * G_M_S2 / (2 * PAD_FRICTION)


@pytest.mark.parametrize("timestep_s", [TIMESTEP_S, TIMESTEP_S / 2])
@pytest.mark.parametrize("load_kg", [0.025, 0.1])
def test_min_force_follows_from_weight_and_friction(load_kg, timestep_s):
    plant = create_plant(load_kg, num_envs=2, timestep_s=timestep_s)
    run_lift(plant, 0.0, compute_min_force_n(load_kg) * np.array([0.98, 1.02]))
    assert plant.stable.tolist() == [False, True]
    assert plant.body_m.imag[0] < 0.001
    assert plant.min_force_n == pytest.approx(compute_min_force_n(load_kg))


def test_marker_displacement_is_weight_over_stiffness():
    plant = create_plant(0.05, gel_stiffness_n_m=1000.0)
    run_lift(plant, 0.0, 0.35)
    along_m, down_m = compute_marker_field_m(plant.stretch_m)[0].mean(axis=(0, 1))
    assert down_m == pytest.approx((0.05 + BAR_KG) * G_M_S2 / (2 * 1000), rel=0.02)
    assert abs(along_m) < 1e-6


def test_max_torque_increases_with_grip_force():
    # A gel this stiff hardly twists before it slips, so the friction alone sets the limit.
    offsets_m, weight_n = np.arange(0.001, 0.05, 0.0005), (0.025 + BAR_KG) * G_M_S2
    # The friction radius is the mean distance from the centre of the 16 × 20 mm pad.
    x_m, z_m = np.meshgrid(np.linspace(-0.008, 0.008, 99), np.linspace(-0.01, 0.01, 99))
    radius_m = np.hypot(x_m, z_m).mean()
    held_nm = []
    for force_n in (0.15, 0.3, 0.6):
        plant = create_plant(0.025, num_envs=len(offsets_m), gel_stiffness_n_m=2e4)
        run_lift(plant, offsets_m, force_n)
        held_nm.append(weight_n * offsets_m[plant.stable].max())
        # The ellipsoidal limit surface for combined tangential force and torque.
        friction_n = 2 * PAD_FRICTION * force_n
        assert held_nm[-1] == pytest.approx(
            radius_m * np.sqrt(friction_n**2 - weight_n**2), rel=0.2
        )
    assert held_nm == sorted(held_nm)


def test_load_slides_only_above_friction_angle_and_keeps_new_position():
    # With one end left on the table, the bar tilts by the lift over the distance to that end.
    slope = np.tan(np.arcsin(LIFT_M / 0.14))
    plant = create_plant(0.05, position_m=0.02, friction=slope * np.array([0.9, 1.1]))
    run_lift(plant, -0.03, 0.35)
    assert np.tan(-plant.tilt_rad[1]) == pytest.approx(slope, rel=0.04)
    assert plant.load_positions_m[0, 0] > 0.025
    assert plant.load_positions_m[1, 0] == pytest.approx(0.02, abs=1e-4)
    for height_m in np.linspace(LIFT_M, 0, 20):
        plant.move_pads(-0.03 + 1j * height_m)
        plant.advance(TICK_S)
    plant.advance(0.5)
    slid_m = plant.load_positions_m.copy()
    plant.set_grip_force(-1.0)
    plant.advance(1.0)
    assert plant.load_positions_m == pytest.approx(slid_m, abs=1e-4)
    assert 0.025 < slid_m[0, 0] < 0.1003  # The end stop limits the load's travel.


def test_marker_curl_changes_sign_at_centre_of_mass():
    centre_m = 0.03 * 0.05 / (0.05 + BAR_KG)
    plant = create_plant(0.05, position_m=0.03, num_envs=5)
    run_lift(plant, centre_m + np.array([-0.02, -0.001, 0.0, 0.001, 0.02]), 0.35)
    along_m, down_m = np.moveaxis(compute_marker_field_m(plant.stretch_m), -1, 0)
    curl = (np.gradient(down_m, axis=2) - np.gradient(along_m, axis=1)).mean(axis=(1, 2))
    assert np.sign(curl[[0, 1, 3, 4]]).tolist() == [1, 1, -1, -1]
    assert abs(curl[2]) < 0.05 * curl[1]


@pytest.mark.parametrize("stiffness_n_m", [800.0, 5000.0])
def test_bar_does_not_creep_in_firm_grip_and_drops_from_weak_grip(stiffness_n_m):
    plant = create_plant(0.1, num_envs=2, gel_stiffness_n_m=stiffness_n_m)
    run_lift(plant, 0.001, 20 * compute_min_force_n(0.1))
    before_m, tilt_rad = plant.body_m, plant.tilt_rad[0]
    plant.set_grip_force(compute_min_force_n(0.1) * np.array([20, 0.5]))
    plant.advance(10.0)
    # Both bounds are far below those of a stable grasp: 3 mm of slip and 0.02 rad of tilt.
    assert abs(plant.body_m[0] - before_m[0]) < 1e-5
    assert plant.tilt_rad[0] == pytest.approx(tilt_rad, abs=1e-3)
    assert plant.body_m.imag[1] < 0.001
    assert plant.stable.tolist() == [True, False]
