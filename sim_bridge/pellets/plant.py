"""Batched physics and sensors of the hand and its pellets, without reward or episode logic."""

from dataclasses import dataclass

import numpy as np
from mujoco.batch import Batch

from separation.hardware.signals import Array
from separation.sim_bridge.pellets import skin
from separation.sim_bridge.pellets.fingers import PAD_HALF_THICKNESS_M
from separation.sim_bridge.pellets.mjcf import to_rotation_matrix
from separation.sim_bridge.pellets.model import (
    CONTACT_TIME_CONSTANT_S,
    GRAVITY_M_S2,
    MAX_PELLETS,
    NOMINAL,
    SimulationConfig,
    build_model,
)
from separation.sim_bridge.pellets.randomisation import DomainParameters
from separation.sim_bridge.pellets.skin_response import SkinResponse

DROP_DISTANCE_M = 0.014
"""A pellet this far below the lower edge of the forefinger's pad is removed as dropped."""
BOX_DRAG_N_S_M = 0.05
"""Drag on each pellet while the hand is in the box, to approximate the surrounding pellets."""
_SLOTS = np.arange(MAX_PELLETS)


@dataclass(frozen=True)
class Contacts:
    """Ground-truth contact state. Arrays are (num_envs, MAX_PELLETS) unless stated otherwise."""

    on_pads_m: Array
    """(num_envs, 2, MAX_PELLETS, 3) pellet centres in the forefinger and thumb pad frames."""
    force_n: Array
    """Normal force between each pellet and the forefinger."""
    held: Array
    """Whether a pellet is still in the grasp: between the pads or touching the forefinger."""
    on_face: Array
    """Whether a pellet is over the flat face of the forefinger's pad, as opposed to its edge."""
    sim_config: SimulationConfig = NOMINAL

    @property
    def touching(self) -> Array:
        return self.force_n > 0

    @property
    def points_m(self) -> Array:
        return self.on_pads_m[:, 0, :, ::2]

    def compute_contact_map(self) -> Array:
        return skin.compute_contact_map(self.points_m, self.touching, self.sim_config)

    def has_exact_count(self, count: Array | int) -> Array:
        """Return whether exactly `count` pellets are held and all of them touch the forefinger."""
        return (self.touching.sum(axis=1) == count) & (self.held.sum(axis=1) == count)


class PelletPlant:
    """A batch of simulated hands, each with up to MAX_PELLETS pellets.

    Each environment is stepped in a model with exactly its pellet count, so dropped pellets cost
    no time. Pellets occupy the first slots, so a pellet's slot index changes when another drops.
    """

    def __init__(
        self, num_envs: int, threads: int = 1, sim_config: SimulationConfig = NOMINAL
    ) -> None:
        self.num_envs, self.sim_config = num_envs, sim_config
        self._threads, self._fingers = threads, sim_config.fingers
        hand_dofs, joint_count = sim_config.fingers.dofs, len(sim_config.fingers.motors)
        self._batches: dict[int, Batch] = {}
        self._configured_counts = np.full(num_envs, -1)
        self._parameters: DomainParameters = {}
        self._in_box = False
        self._qpos = np.zeros((num_envs, hand_dofs + 7 * MAX_PELLETS))
        self._qvel = np.zeros((num_envs, hand_dofs + 6 * MAX_PELLETS))
        self._warmstart = np.zeros_like(self._qvel)
        self._force_n = np.zeros((num_envs, MAX_PELLETS))
        self._zero_rad = np.zeros((num_envs, joint_count))
        self._controls_rad = np.zeros((num_envs, joint_count))
        self._skin_response = SkinResponse(
            num_envs, sim_config.scene.skin.rows, sim_config.scene.skin.cols
        )
        self._since_skin_reading_s = 0.0
        self.hand_rad = self._qpos[:, :hand_dofs]
        self.hand_rad_s = self._qvel[:, :hand_dofs]
        self.pellet_poses = self._qpos[:, hand_dofs:].reshape(num_envs, MAX_PELLETS, 7)
        self.pellet_velocities = self._qvel[:, hand_dofs:].reshape(num_envs, MAX_PELLETS, 6)
        self.pad_positions_m = np.zeros((num_envs, 2, 3))
        self.pad_axes = np.zeros((num_envs, 2, 3, 3))
        self.pellet_counts = np.zeros(num_envs, int)
        """Occupied slots per environment, including falling pellets that are not yet removed."""
        self.diverged = np.zeros(num_envs, bool)

    def reset(
        self,
        hand_rad: Array,
        pellets_m: Array,
        zero_rad: Array,
        parameters: DomainParameters,
        in_box: bool = False,
        target_rad: Array | None = None,
        env_ids: Array | None = None,
    ) -> None:
        """Reset the environments `env_ids` (default: all). Arguments have one row for each.

        Args:
            hand_rad: (n, dofs) hand qpos.
            pellets_m: (n, MAX_PELLETS, 3) positions, NaN in the unused trailing slots. The last
                axis has length 7 if a quaternion follows each position.
            zero_rad: (n, joints) true joint angles when the hand's controller reports 0.
            in_box: Disable gravity on the pellets and apply drag, until `enable_gravity`.
            target_rad: Setpoints for the initial contact forces; by default the current pose.
        """
        if env_ids is None:
            env_ids = np.arange(self.num_envs)
            self._parameters = {name: values.copy() for name, values in parameters.items()}
        for name, values in parameters.items():
            self._parameters[name][env_ids] = values
        self._zero_rad[env_ids], self._in_box = zero_rad, in_box
        self._configured_counts[env_ids] = -1
        self._skin_response.reset(env_ids)
        self._qvel[env_ids] = self._warmstart[env_ids] = self._force_n[env_ids] = self.diverged[
            env_ids
        ] = 0
        self.hand_rad[env_ids] = hand_rad
        self.pellet_poses[env_ids, :, 3:] = 1, 0, 0, 0
        self.pellet_poses[env_ids, :, : pellets_m.shape[-1]] = np.nan_to_num(pellets_m)
        self.pellet_counts[env_ids] = np.isfinite(pellets_m[..., 0]).sum(axis=1)
        controls = self.hand_rad[:, self._fingers.motor_dofs]
        if target_rad is not None:
            controls[env_ids] = target_rad + zero_rad
        self._controls_rad[env_ids] = controls[env_ids]
        for ids, batch in self._load_batches(np.bincount(env_ids, minlength=self.num_envs) > 0):
            batch.ctrl[ids] = controls[ids]
            batch.forward(ids)
            self._store_batch_state(ids, batch)

    def enable_gravity(self) -> None:
        """Apply gravity to the pellets and remove the drag, as when the hand leaves the box."""
        self._in_box = False
        self._configured_counts[:] = -1

    def advance(self, dt_s: float, target_rad: Array, env_mask: Array | None = None) -> None:
        """Step the environments in `env_mask` by `dt_s`.

        `target_rad` has constant setpoints (n, joints), or one per step (n, steps, joints).
        """
        step_count = round(dt_s / self.sim_config.timestep_s)
        controls = (
            target_rad.reshape(self.num_envs, -1, target_rad.shape[-1]) + self._zero_rad[:, None]
        )
        self._apply_backlash(controls)
        for ids, batch in self._load_batches(
            ~self.diverged if env_mask is None else env_mask & ~self.diverged
        ):
            warning_counts = batch.warning[ids].sum(axis=(1, 2))
            batch.rollout(step_count, controls[ids], record=(), ids=ids)
            # Detect divergence from the warning counters, MuJoCo's only report of its reset.
            diverged = batch.warning[ids].sum(axis=(1, 2)) != warning_counts
            self.diverged[ids[diverged]] = True
            self._store_batch_state(ids[~diverged], batch)
        self._remove_dropped_pellets()
        self._since_skin_reading_s += dt_s

    def get_joints_rad(self) -> Array:
        """Return the motor angles (n, joints) relative to zero_rad, without offset or noise."""
        return self.hand_rad[:, self._fingers.motor_dofs] - self._zero_rad

    def measure_joints_rad(self, noise: Array) -> Array:
        parameters = self._parameters
        return (
            self.get_joints_rad()
            + parameters["joint_offset_rad"]
            + parameters["joint_noise_rad"] * noise
        )

    def measure_skin_n(self, contacts: Contacts, noise: Array) -> Array:
        if self.sim_config.solid.is_sphere:
            forces_n = contacts.force_n * contacts.on_face
            true_n = skin.compute_taxel_forces_n(
                contacts.points_m, forces_n, self._parameters, self.sim_config
            )
        else:
            axes = self.pad_axes[:, :1].swapaxes(2, 3) @ to_rotation_matrix(
                self.pellet_poses[..., 3:]
            )
            true_n = skin.compute_solid_taxel_forces_n(
                contacts.on_pads_m[:, 0], axes, contacts.force_n, self._parameters, self.sim_config
            )
        taxels_n = skin.measure_taxels_n(true_n, self._parameters, noise)
        elapsed_s, self._since_skin_reading_s = self._since_skin_reading_s, 0.0
        return self._skin_response.filter_readings(taxels_n, elapsed_s, self._parameters)

    def compute_contacts(self) -> Contacts:
        offsets_m = self.pellet_poses[:, None, :, :3] - self.pad_positions_m[:, :, None]
        on_pads_m = offsets_m @ self.pad_axes
        slot_mask = self.pellet_counts[:, None] > _SLOTS
        force_n = self._force_n * slot_mask
        beyond_m = np.abs(on_pads_m[..., ::2]) - self._fingers.pad_half_sizes_m[:, None, ::2]
        beyond_m = np.maximum(beyond_m[..., 0], beyond_m[..., 1])
        # The margin of 1.5 radii includes a pellet that rests on a pad's top edge.
        is_near = beyond_m < 1.5 * self.sim_config.solid.radius_m
        return Contacts(
            on_pads_m=on_pads_m,
            force_n=force_n,
            held=slot_mask & (is_near[:, 0] | is_near[:, 1] | (force_n > 0)),
            on_face=slot_mask
            & (beyond_m[:, 0] <= 0)
            & (on_pads_m[:, 0, :, 1] > PAD_HALF_THICKNESS_M),
            sim_config=self.sim_config,
        )

    def _apply_backlash(self, controls_rad: Array) -> None:
        """Apply backlash of width backlash_rad to the setpoints (n, steps, joints), in place."""
        if not (half_backlash_rad := self._parameters["backlash_rad"] / 2).any():
            return
        for step_rad in controls_rad.swapaxes(0, 1):
            step_rad[:] = self._controls_rad.clip(
                step_rad - half_backlash_rad, step_rad + half_backlash_rad
            )
            self._controls_rad[:] = step_rad

    def _load_batches(self, env_mask: Array) -> list[tuple[Array, Batch]]:
        """Copy each selected environment into the batch for its pellet count; return the groups."""
        groups = []
        for count in np.unique(self.pellet_counts[env_mask]).tolist():
            ids = np.flatnonzero(env_mask & (self.pellet_counts == count))
            if count not in self._batches:
                batch = Batch(build_model(count, self.sim_config), self.num_envs, self._threads)
                for field in ("sensordata", "geom_xpos", "geom_xmat"):
                    batch.bind(field)
                self._batches[count] = batch
            batch = self._batches[count]
            if len(stale_ids := ids[self._configured_counts[ids] != count]):
                self._write_parameters(stale_ids, batch)
                self._configured_counts[stale_ids] = count
            batch.qpos[ids] = self._qpos[ids, : batch.model.nq]
            batch.qvel[ids] = self._qvel[ids, : batch.model.nv]
            batch.qacc_warmstart[ids] = self._warmstart[ids, : batch.model.nv]
            groups.append((ids, batch))
        return groups

    def _store_batch_state(self, ids: Array, batch: Batch) -> None:
        self._qpos[ids, : batch.model.nq] = batch.qpos[ids]
        self._qvel[ids, : batch.model.nv] = batch.qvel[ids]
        self._warmstart[ids, : batch.model.nv] = batch.qacc_warmstart[ids]
        self.pad_positions_m[ids] = batch.geom_xpos[ids, :2]
        self.pad_axes[ids] = batch.geom_xmat[ids, :2].reshape(-1, 2, 3, 3)
        forces_n = batch.sensordata[ids].reshape(len(ids), batch.model.nsensor, 3)
        if not self.sim_config.solid.is_sphere:
            forces_n = np.abs(forces_n @ self.pad_axes[ids, 0, :, 1:2])
        self._force_n[ids, : batch.model.nsensor] = forces_n[..., 0]

    def _write_parameters(self, ids: Array, batch: Batch) -> None:
        """Write the domain parameters of the environments `ids` into the batch's model fields."""
        parameters = {name: values[ids] for name, values in self._parameters.items()}
        id_column, fingers, hand_dofs = ids[:, None], self._fingers, self._fingers.dofs
        batch.expand("actuator_gainprm")[ids, :, 0] = parameters["gain_nm_rad"]
        batch.expand("actuator_biasprm")[ids, :, 1] = -parameters["gain_nm_rad"]
        batch.expand("actuator_biasprm")[ids, :, 2] = -parameters["damping_nm_s_rad"]
        stiffness, friction_nm = batch.expand("jnt_stiffness"), batch.expand("dof_frictionloss")
        stiffness[id_column, fingers.spring_dofs] = parameters["parasitic_stiffness_nm_rad"]
        friction_nm[id_column, fingers.motor_dofs[~fingers.is_last]] = parameters[
            "base_friction_nm"
        ]
        friction_nm[id_column, fingers.motor_dofs[fingers.is_last]] = parameters["tip_friction_nm"]

        radius_m, mass_kg = (
            self.sim_config.solid.thickness_m / 2,
            self.sim_config.scene.part.mass_kg,
        )
        friction = np.stack(
            [
                parameters["lateral_friction"],
                parameters["spinning_friction"] * radius_m,
                parameters["rolling_friction"] * radius_m,
            ],
            axis=-1,
        )
        # The pads have geom priority, so MuJoCo ignores the pellet's friction. Apply its default
        # rule, the maximum of both, here.
        batch.expand("geom_friction")[ids, :2] = np.maximum(friction[:, :2], friction[:, 2:])
        batch.expand("geom_friction")[ids, 2:] = friction[:, 2:]
        # At rest, a contact of impedance d acts as a spring of stiffness m / (τ² (1 - d)).
        softness = mass_kg / (CONTACT_TIME_CONSTANT_S**2 * parameters["pad_stiffness_n_m"])
        batch.expand("geom_solimp")[ids, :2, :2] = 1 - softness[..., None]

        pellet_count = batch.model.nsensor
        weight_n = 0 if self._in_box else mass_kg * GRAVITY_M_S2
        drag = BOX_DRAG_N_S_M * self._in_box * np.array([1, 0, 1, 0, 0, 0])
        tilt_rad, wrench = np.radians(parameters["gravity_tilt_deg"][:, 0]), np.zeros((len(ids), 6))
        wrench[:, 0], wrench[:, 2] = weight_n * np.sin(tilt_rad), -weight_n * np.cos(tilt_rad)
        batch.qfrc_applied[ids, hand_dofs:] = np.tile(wrench, pellet_count)
        batch.expand("dof_damping")[ids, hand_dofs:] = np.tile(drag, pellet_count)

    def _remove_dropped_pellets(self) -> None:
        slot_mask = self.pellet_counts[:, None] > _SLOTS
        below_m = self.sim_config.face_half_size_m[1] + DROP_DISTANCE_M
        dropped = self.pellet_poses[..., 2] < self.pad_positions_m[:, :1, 2] - below_m
        if not len(ids := np.flatnonzero((slot_mask & dropped).any(axis=1))):
            return
        kept = (slot_mask & ~dropped)[ids]
        order = np.argsort(~kept, axis=1, kind="stable")
        warmstart = self._warmstart[:, self._fingers.dofs :].reshape(self.num_envs, MAX_PELLETS, 6)
        for slots in (self.pellet_poses, self.pellet_velocities, warmstart, self._force_n):
            slots[ids] = slots[ids[:, None], order]
        self.pellet_counts[ids] = kept.sum(axis=1)
