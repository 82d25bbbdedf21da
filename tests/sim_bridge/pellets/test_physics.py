"""PelletPlant against independently calculated kinematics and statics."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from separation.hardware.signals import TICK_S
from separation.sim_bridge.pellets.grasps import make_grasps
from separation.sim_bridge.pellets.model import (
    MAX_PELLETS,
    NOMINAL,
    SimulationConfig,
    build_model,
    load_bundled_hand,
)
from separation.sim_bridge.pellets.plant import PelletPlant
from separation.sim_bridge.pellets.randomisation import Randomisation

HAND_DOFS, compute_qpos = NOMINAL.fingers.dofs, NOMINAL.fingers.compute_qpos
PINCH_RAD = np.array(load_bundled_hand().grasp.pinch_rad)
SQUEEZE_RAD = np.array(load_bundled_hand().grasp.squeeze_rad)
FRICTIONLESS = Randomisation(
    base_friction_nm=(0, 0), tip_friction_nm=(0, 0), gain_nm_rad=(5, 5), lateral_friction=(1, 1)
)
TRIPOD_M = [(-0.005, -0.003), (0.005, -0.003), (0, 0.006)]


def create_pinching_plant(points_m, randomisation=FRICTIONLESS, sim_config=NOMINAL):
    """Return a plant after 0.5 s of squeezing weightless pellets at `points_m` (across, up)."""
    pellets_m = np.full((1, MAX_PELLETS, 3), np.nan)
    pellets_m[0, : len(points_m)] = np.insert(np.reshape(points_m, (-1, 2)), 1, 0, axis=1)
    plant = PelletPlant(1, sim_config=sim_config)
    parameters = randomisation.sample([np.random.default_rng(0)], sim_config.scene)
    grasp = sim_config.scene.hand.grasp
    pinch_rad = np.array([grasp.pinch_rad])
    plant.reset(
        sim_config.fingers.compute_qpos(pinch_rad),
        pellets_m,
        0 * pinch_rad,
        parameters,
        in_box=True,
    )
    plant.advance(0.5, np.array([grasp.squeeze_rad]))
    return plant


def compute_fingertip_m(finger, motors_rad):
    model = build_model(0)
    data = mujoco.MjData(model)
    data.qpos[:] = compute_qpos(np.asarray(motors_rad))
    mujoco.mj_kinematics(model, data)
    palm, tip = data.body("palm"), data.body(model.geom(finger).bodyid[0])
    point_m = tip.xpos + tip.xmat.reshape(3, 3) @ [0.04, 0, 0]
    return palm.xmat.reshape(3, 3).T @ (point_m - palm.xpos)


@pytest.mark.parametrize(
    ("finger", "published_m"),
    [("forefinger", (0.0284, 0.0206, 0.2692)), ("thumb", (0.0161, -0.0117, 0.2432))],
)
def test_fingertip_position_matches_published_kinematics(finger, published_m):
    assert compute_fingertip_m(finger, [0, 0.5, 0.3] * 2) == pytest.approx(published_m, abs=1e-4)


def test_pads_at_pinch_pose_are_parallel_and_one_pellet_apart():
    plant = create_pinching_plant([])
    parameters = FRICTIONLESS.sample([np.random.default_rng(0)])
    empty_m = np.full((1, MAX_PELLETS, 3), np.nan)
    plant.reset(compute_qpos(PINCH_RAD[None]), empty_m, np.zeros((1, 6)), parameters)
    assert plant.pad_axes[0] == pytest.approx(np.array([np.eye(3)] * 2), abs=1e-6)
    # The pad centres are 12 mm apart: half of each 6 mm pad, plus the 6 mm pellet.
    assert np.diff(plant.pad_positions_m[0], axis=0)[0] == pytest.approx([0, 0.012, 0], abs=1e-6)


@pytest.mark.parametrize("sim_config", [NOMINAL, SimulationConfig(timestep_s=0.0025)])
def test_grip_force_is_stiffness_times_deflection(sim_config):
    plant = create_pinching_plant([(0, 0)], sim_config=sim_config)
    plant.advance(1.0, SQUEEZE_RAD[None])
    joints_rad = plant.get_joints_rad()[0]
    torque_nm = 5.0 * (SQUEEZE_RAD - joints_rad)[:3]

    # Virtual work, with the contact point's Jacobian by finite differences.
    model = build_model(0)
    data = mujoco.MjData(model)
    on_pad_m = plant.compute_contacts().on_pads_m[0, 0, 0]

    def compute_point_m(step_rad):
        data.qpos[:] = plant.hand_rad[0] + compute_qpos(step_rad)
        mujoco.mj_kinematics(model, data)
        return data.geom_xpos[0] + data.geom_xmat[0].reshape(3, 3) @ on_pad_m

    jacobian = (
        np.array([compute_point_m(step) - compute_point_m(-step) for step in 1e-6 * np.eye(6)[:3]])
        / 2e-6
    )
    expected_n = np.linalg.solve(jacobian, torque_nm) @ plant.pad_axes[0, 0, :, 1]
    assert 1.2 < expected_n < 1.6
    assert plant.compute_contacts().force_n[0, 0] == pytest.approx(expected_n, rel=0.02)


def test_pad_indentation_is_force_over_stiffness():
    contacts = create_pinching_plant(
        [(0, 0)], replace(FRICTIONLESS, pad_stiffness_n_m=(2000, 2000))
    ).compute_contacts()
    depth_m = 0.003 + 0.003 - contacts.on_pads_m[0, 0, 0, 1]
    assert depth_m == pytest.approx(contacts.force_n[0, 0] / 2000, rel=0.1)


def test_released_pellet_falls_freely_and_is_removed():
    plant = create_pinching_plant([])
    pellets_m = np.full((1, MAX_PELLETS, 3), np.nan)
    pellets_m[0, 0] = 0, 0, 0.005
    open_rad = np.array([load_bundled_hand().grasp.open_rad])
    parameters = FRICTIONLESS.sample([np.random.default_rng(0)])
    plant.reset(compute_qpos(open_rad), pellets_m, np.zeros((1, 6)), parameters)
    plant.advance(TICK_S, open_rad)
    assert plant.pellet_velocities[0, 0, 2] == pytest.approx(-9.81 * TICK_S, rel=1e-3)
    plant.advance(TICK_S, open_rad)
    assert plant.pellet_counts[0] == 0


def test_pellets_between_sliding_pads_roll_half_distance():
    plant = create_pinching_plant(TRIPOD_M)
    before_m = plant.compute_contacts().on_pads_m[0, :, :3, 0]
    for fraction in np.linspace(0, 1, 10):
        plant.advance(TICK_S, SQUEEZE_RAD[None] + fraction * np.array([0.04, 0, 0, 0, 0, 0]))
    on_forefinger_m, on_thumb_m = plant.compute_contacts().on_pads_m[0, :, :3, 0] - before_m
    assert np.abs(on_forefinger_m).min() > 0.0005
    assert on_thumb_m == pytest.approx(-on_forefinger_m, rel=0.15)


def test_pellets_at_max_squeeze_do_not_tunnel_and_drop_on_opening():
    grasps, num_envs = make_grasps("training", 0, range(8)), 8
    plant = PelletPlant(num_envs)
    parameters = Randomisation().sample(
        [np.random.default_rng(env_id) for env_id in range(num_envs)]
    )
    plant.reset(grasps.hand_rad, grasps.pellets_m, grasps.zero_rad, parameters)
    max_squeeze_rad = PINCH_RAD + (SQUEEZE_RAD - PINCH_RAD) * 0.1 / (SQUEEZE_RAD - PINCH_RAD).max()
    for _ in range(20):
        plant.advance(TICK_S, np.tile(max_squeeze_rad, (num_envs, 1)))
        contacts = plant.compute_contacts()
        assert (contacts.on_pads_m[:, 0, :, 1][contacts.on_face] > 0.005).all()
    assert (contacts.touching.sum(axis=1) >= 3).all()
    for _ in range(20):
        plant.advance(TICK_S, np.tile(load_bundled_hand().grasp.open_rad, (num_envs, 1)))
    assert not plant.pellet_counts.any()


def measure_slip_m(safety_factor, sim_config, axis):
    """Pull three gripped pellets along the pads for 10 s, and return the largest slip distance."""
    randomisation = replace(
        FRICTIONLESS, base_friction_nm=(0.03, 0.03), rolling_friction=(0.1, 0.1)
    )
    plant = create_pinching_plant(TRIPOD_M, randomisation, sim_config)
    plant.enable_gravity()
    plant.advance(0.5, SQUEEZE_RAD[None])
    # Two faces at a friction of 1 carry twice the normal force.
    load_n = 2 * plant.compute_contacts().force_n[0, :3] / safety_factor
    plant._batches[3].qfrc_applied[0, HAND_DOFS + axis :: 6] = -load_n
    positions_m = []
    for duration_s in (0.5, 10.0):
        plant.advance(duration_s, SQUEEZE_RAD[None])
        if not (contacts := plant.compute_contacts()).has_exact_count(3)[0]:
            return np.inf
        # Average over both pads to cancel rolling, which has opposite signs on the two.
        positions_m.append(contacts.on_pads_m[0, :, :3].mean(axis=0))
    return np.linalg.norm(positions_m[1] - positions_m[0], axis=1).max()


@pytest.mark.parametrize("sim_config", [NOMINAL, SimulationConfig(timestep_s=0.0025)])
@pytest.mark.parametrize("axis", [0, 2])
def test_pellets_do_not_creep_in_firm_grip_and_drop_from_weak_grip(sim_config, axis):
    assert measure_slip_m(20, sim_config, axis) < 0.00015  # 1/40 of a pellet's diameter.
    assert measure_slip_m(4, sim_config, axis) < 0.001
    assert measure_slip_m(0.5, sim_config, axis) == np.inf
