"""Physics and sensors for a batch of grippers, each with a body and its loads."""

from collections.abc import Sequence

import numpy as np
from mujoco.batch import Batch

from separation.hardware.signals import TICK_S, Array
from separation.sim_bridge.regrasp import gel
from separation.sim_bridge.regrasp.model import (
    BODY,
    CARRIAGE,
    CARRIAGE_KG,
    LOAD_BODIES,
    LOADS,
    SLIP,
    TILT,
    build_model,
    compute_table_impedance,
)
from separation.sim_bridge.regrasp.scenes import Layout, Scene, compute_matched_force_n

TIMESTEP_S = 0.01
SERVO_LAG_S = 0.03
"""Time constant of the arm's setpoint filter: a UR's servoj at its minimum lookahead_time."""
MIN_LIFT_M = 0.017
MAX_TILT_RAD = 0.02


class RegraspPlant:
    """A batch of simulated grippers, each with a body and its sliding loads.

    Positions are complex: real along the bar from its centre, imaginary above its rest pose.
    """

    def __init__(self, scene: Scene, num_envs: int, timestep_s: float = TIMESTEP_S) -> None:
        self.scene, self.num_envs, self.timestep_s = scene, num_envs, timestep_s
        self.model = build_model(scene, timestep_s)
        self.batch = Batch(self.model, num_envs, nthread=1)
        self.gravity_m_s2 = float(-self.model.opt.gravity[2])
        self._qpos, self._qvel = self.batch.bind("qpos"), self.batch.bind("qvel")
        self._applied = self.batch.bind("qfrc_applied")
        self._armature = self.batch.expand("dof_armature")
        self._mass_kg = self.batch.expand("body_mass")[:, LOAD_BODIES]
        self._time_s, self._clock_s = self.batch.bind("time"), 0.0
        self.pads_m, self._pads_m_s = (
            _get_complex_view(self._qpos, CARRIAGE),
            _get_complex_view(self._qvel, CARRIAGE),
        )
        self._slip_m, self._slip_m_s = (
            _get_complex_view(self._qpos, SLIP),
            _get_complex_view(self._qvel, SLIP),
        )
        self._servo_n, self._gel_n = (
            _get_complex_view(self._applied, CARRIAGE),
            _get_complex_view(self._applied, SLIP),
        )
        self.tilt_rad = self._qpos[:, TILT]
        self.load_positions_m = self._qpos[:, LOADS]

        self.stretch_m = np.zeros((num_envs, len(gel.BRISTLES_M)), complex)
        self.force_n = np.zeros(num_envs)
        """True normal force of each pad."""
        self._limit_m = np.zeros(self.stretch_m.shape)
        self._stiffness_n_m, self._friction = np.ones(num_envs), np.ones(num_envs)
        self._force_gain, self._contact_error_n = np.ones(num_envs), np.zeros(num_envs)
        self._marker_gain, self._marker_noise_m = np.ones(num_envs), np.zeros(num_envs)
        self._goal_m, self._steps_to_goal = np.zeros(num_envs, complex), 0
        self._setpoint_m = np.zeros(num_envs, complex)

    def reset(self, ids: Array, layouts: Sequence[Layout]) -> None:
        """Reset environments `ids` to `layouts`, at rest. The pads keep their position and open."""

        def stack_field(name: str) -> Array:
            return np.array([getattr(layout, name) for layout in layouts])

        mass_kg, length_m = stack_field("mass_kg"), stack_field("length_m")
        height_m = np.array([load.height_m for load in self.scene.loads])
        self._mass_kg[ids] = mass_kg
        inertia = mass_kg * (length_m**2 + height_m**2) / 12
        self.batch.expand("body_inertia")[ids, LOAD_BODIES] = inertia[..., None]
        # Constant friction: up to the slip angle, tilt changes the normal force by under 2 %.
        friction_n = stack_field("friction") * mass_kg * self.gravity_m_s2
        self.batch.expand("dof_frictionloss")[ids, LOADS] = friction_n
        travel_m = (self.scene.size_m[0] - length_m) / 2
        self.batch.expand("jnt_range")[ids, LOADS] = travel_m[..., None] * (-1, 1)
        self._stiffness_n_m[ids] = gel.PADS * stack_field("gel_stiffness_n_m")
        self._friction[ids] = stack_field("pad_friction")
        self._force_gain[ids] = stack_field("force_gain")
        self._contact_error_n[ids] = stack_field("contact_error_n")
        self._marker_gain[ids] = stack_field("marker_gain")
        self._marker_noise_m[ids] = stack_field("marker_noise_m")
        self.force_n[ids] = self._limit_m[ids] = self.stretch_m[ids] = 0
        self._armature[ids, TILT : SLIP.stop] = 0
        self.batch.set_const(ids)
        weight_n = self.weight_n[ids]
        impedance = compute_table_impedance(
            weight_n, self.batch.expand("body_invweight0")[ids, BODY, 0]
        )
        self.batch.expand("pair_solimp")[ids, :, 1] = impedance[:, None]

        self._qpos[ids] = self._qvel[ids] = self._applied[ids] = 0
        self.batch.bind("qacc_warmstart")[ids] = 0
        self.pads_m[ids], self._slip_m[ids] = self._goal_m[ids], -self._goal_m[ids]
        self._setpoint_m[ids] = self._goal_m[ids]
        self.load_positions_m[ids] = stack_field("position_m")
        self._time_s[ids] = self._clock_s

    def copy_state(self, index: int, other: "RegraspPlant", source_index: int) -> None:
        """Copy one environment's state from a plant that has the same layout and open pads."""
        self._qpos[index], self._qvel[index] = other._qpos[source_index], other._qvel[source_index]
        self._goal_m[index] = self._setpoint_m[index] = other._goal_m[source_index]

    def set_pad_positions(self, pads_m: Array | complex) -> None:
        """Teleport the open pads to `pads_m` without moving the body."""
        self._slip_m -= (pads_m - self.pads_m) * np.exp(-1j * self.tilt_rad)
        self.pads_m[:] = self._goal_m[:] = self._setpoint_m[:] = pads_m

    def move_pads(self, goal_m: Array | complex) -> None:
        """Interpolate the servo's setpoint linearly to `goal_m` over one control tick."""
        self._goal_m[:] = goal_m
        self._steps_to_goal = round(TICK_S / self.timestep_s)

    def set_grip_force(self, nominal_n: Array | float) -> None:
        """Set the commanded force, before gain and contact errors. Negative means no contact."""
        self.force_n[:] = np.maximum(self._force_gain * (nominal_n + self._contact_error_n), 0)
        slip_limit_m = gel.PADS * self._friction * self.force_n / self._stiffness_n_m
        self._limit_m[:] = slip_limit_m[:, None] * gel.PRESSURE
        # The gel is too stiff for explicit integration. Evaluating its force one step ahead and
        # adding this inertia equals implicit Euler for the bristles that do not slip.
        added_kg = self.timestep_s * self._lookahead_s * self._stiffness_n_m * (self.force_n > 0)
        self._armature[:, SLIP] = added_kg[:, None]
        self._armature[:, TILT] = added_kg * gel.MEAN_SQUARE_RADIUS_M2

    def advance(self, dt_s: float) -> None:
        for _ in range(round(dt_s / self.timestep_s)):
            self._step()

    def measure_markers_m(self, stretch_m: Array, rng: np.random.Generator) -> Array:
        """Return marker shear with camera gain and noise, for bristles (num_envs, ..., 16)."""
        field_m = gel.compute_marker_field_m(stretch_m)
        broadcast_index = (slice(None), *[None] * (field_m.ndim - 1))
        noise = rng.standard_normal(field_m.shape, np.float32)
        return (
            self._marker_gain[broadcast_index] * field_m
            + self._marker_noise_m[broadcast_index] * noise
        )

    @property
    def diverged(self) -> Array:
        """Whether each simulation diverged, in which case MuJoCo has reset it and its time."""
        return np.abs(self._time_s - self._clock_s) > self.timestep_s / 2

    @property
    def body_m(self) -> Array:
        return self.pads_m + np.exp(1j * self.tilt_rad) * self._slip_m

    @property
    def total_kg(self) -> Array:
        return self.scene.body_kg + self._mass_kg.sum(axis=1)

    @property
    def weight_n(self) -> Array:
        return self.total_kg * self.gravity_m_s2

    @property
    def centre_of_mass_m(self) -> Array:
        """Position of the centre of mass along the table. Valid while the body is level."""
        return (
            self.body_m.real + (self._mass_kg * self.load_positions_m).sum(axis=1) / self.total_kg
        )

    @property
    def min_force_n(self) -> Array:
        """Minimum commanded force at which friction supports the weight."""
        required_n = self.weight_n / (gel.PADS * self._friction)
        return required_n / self._force_gain - self._contact_error_n

    @property
    def stable(self) -> Array:
        level = np.abs(self.tilt_rad) < MAX_TILT_RAD
        return level & (self.body_m.imag >= MIN_LIFT_M) & ~self.diverged

    @property
    def excess_force(self) -> Array:
        """The paper's normalised force minus its normalised weight."""
        return (self.force_n - compute_matched_force_n(self.total_kg)) / np.ptp(
            self.scene.matched_force_n
        )

    @property
    def _lookahead_s(self) -> float:
        return self.timestep_s + gel.RELAXATION_S

    def _step(self) -> None:
        dt_s = self.timestep_s
        self._setpoint_m += (self._goal_m - self._setpoint_m) / max(self._steps_to_goal, 1)
        self._steps_to_goal -= 1
        desired_m_s = (self._setpoint_m - self.pads_m) / (dt_s + SERVO_LAG_S)
        self._servo_n[:] = (desired_m_s - self._pads_m_s) * (CARRIAGE_KG / dt_s)

        rotation = np.exp(1j * self.tilt_rad)[:, None]
        # Bristles beyond the edges of the body transmit no force.
        on_body_m = gel.BRISTLES_M * rotation.conj() - self._slip_m[:, None]
        length_m, _, height_m = self.scene.size_m
        touching = (np.abs(on_body_m.imag) < height_m / 2) & (np.abs(on_body_m.real) < length_m / 2)
        limit_m = self._limit_m * touching
        sliding_m_s = rotation * self._slip_m_s[:, None] + self._qvel[:, TILT, None] * _TANGENTS_M
        self.stretch_m = gel.limit_stretch(self.stretch_m + dt_s * sliding_m_s, limit_m)
        predicted_m = gel.limit_stretch(self.stretch_m + self._lookahead_s * sliding_m_s, limit_m)
        force_n, moment_nm = (predicted_m @ _RESULTANTS).T * -self._stiffness_n_m
        self._gel_n[:] = force_n * rotation[:, 0].conj()
        self._applied[:, TILT] = moment_nm.imag
        self.batch.step()
        self._clock_s += dt_s


_TANGENTS_M = 1j * gel.BRISTLES_M
_RESULTANTS = np.stack([np.ones_like(gel.BRISTLES_M), gel.BRISTLES_M.conj()], 1) / len(_TANGENTS_M)


def _get_complex_view(values: Array, pair: slice) -> Array:
    """View two adjacent columns of `values` as one complex number per environment."""
    return values[:, pair].view(complex)[:, 0]
