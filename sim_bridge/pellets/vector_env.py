"""Vectorised pellet environment: the plant plus command limits, latency, reward and reset."""

import numpy as np

from separation.hardware import signals
from separation.hardware.grasp import SEPARATE_S
from separation.hardware.safety import limit_hand_command
from separation.hardware.signals import RATE_HZ, TICK_S, Array, Signals
from separation.sim_bridge.pellets.grasps import Grasps
from separation.sim_bridge.pellets.model import NOMINAL, SimulationConfig
from separation.sim_bridge.pellets.plant import PelletPlant
from separation.sim_bridge.pellets.randomisation import Randomisation

EPISODE_TICKS = round(SEPARATE_S * RATE_HZ)
TARGET_COUNTS = (1, 2, 3)


class PelletVectorEnv:
    """A batch of pellet episodes. Terminated environments are not stepped and not auto-reset.

    A control tick starts when its readings are measured. The command computed from those readings
    takes effect after sensor_delay_s + command_delay_s.
    """

    def __init__(
        self,
        num_envs: int,
        randomisation: Randomisation | None = None,
        threads: int = 1,
        sim_config: SimulationConfig = NOMINAL,
    ) -> None:
        self.plant = PelletPlant(num_envs, threads, sim_config)
        self.randomisation = randomisation or Randomisation()
        self.scene, self.hand = sim_config.scene, sim_config.scene.hand
        self._joint_count = len(self.hand.joint_names)

    def reset(
        self, grasps: Grasps, target_counts: Array, generators: list[np.random.Generator]
    ) -> Signals:
        """Start one episode per grasp, each with its own generator, and return the readings."""
        num_envs, timestep_s = self.plant.num_envs, self.plant.sim_config.timestep_s
        self.tick, self._start_ticks = 0, np.zeros(num_envs, int)
        self.target_counts, self.active = np.zeros(num_envs, int), np.ones(num_envs, bool)
        # Independent noise for the policy's joint readings, the limiter's and the taxels.
        noise_size = 2 * self._joint_count + self.scene.skin.rows * self.scene.skin.cols
        self._noise = np.empty((num_envs, EPISODE_TICKS + 1, noise_size), np.float32)
        self._delay_ticks = np.empty((num_envs, round(TICK_S / timestep_s)), int)
        max_delay_s = self.randomisation.sensor_delay_s[1] + self.randomisation.command_delay_s[1]
        self._setpoint_history_rad = np.empty(
            (int(max_delay_s / TICK_S) + 2, num_envs, self._joint_count)
        )
        return self.reset_envs(None, grasps, target_counts, generators)

    def reset_envs(
        self,
        env_ids: Array | None,
        grasps: Grasps,
        target_counts: Array,
        generators: list[np.random.Generator],
    ) -> Signals:
        """Reset only `env_ids` (None: all), and return the readings of all environments."""
        parameters = self.randomisation.sample(generators, self.scene)
        squeeze_rad = np.array(self.hand.grasp.squeeze_rad)
        self.plant.reset(
            grasps.hand_rad,
            grasps.pellets_m,
            grasps.zero_rad,
            parameters,
            False,
            squeeze_rad,
            env_ids,
        )
        if env_ids is None:
            env_ids, self.parameters = np.arange(self.plant.num_envs), parameters
        for name, values in parameters.items():
            self.parameters[name][env_ids] = values
        self.target_counts[env_ids], self._start_ticks[env_ids], self.active[env_ids] = (
            target_counts,
            self.tick,
            True,
        )
        self._noise[env_ids] = [
            g.standard_normal(self._noise.shape[1:], np.float32) for g in generators
        ]

        step_count = self._delay_ticks.shape[1]
        delay_s = parameters["sensor_delay_s"] + parameters["command_delay_s"]
        delay_steps = np.rint(delay_s / self.plant.sim_config.timestep_s).astype(int)
        self._delay_ticks[env_ids] = -((np.arange(step_count) - delay_steps) // step_count)
        # Copied because previously returned readings are views of this array.
        self._setpoint_history_rad = self._setpoint_history_rad.copy()
        self._setpoint_history_rad[:, env_ids] = squeeze_rad
        self.contacts = self.plant.compute_contacts()
        return self._read_sensors()

    def step(self, command_rad: Array, env_mask: Array | None = None) -> tuple[Signals, Array]:
        """Advance one control tick, and return the readings and the paper's sparse reward (n,).

        `env_mask` selects the environments to step, by default the active ones. To score a
        policy's count estimates, step all: a real robot keeps running after dropping too many.
        """
        measured_rad = self.plant.measure_joints_rad(self._get_current_noise()[1])
        target_rad = limit_hand_command(
            command_rad, self.applied_rad, measured_rad, TICK_S, self.hand.limits
        )
        self._setpoint_history_rad = np.concatenate(
            [target_rad[None], self._setpoint_history_rad[:-1]]
        )
        delayed_rad = self._setpoint_history_rad[
            self._delay_ticks, np.arange(self.plant.num_envs)[:, None]
        ]
        self.plant.advance(TICK_S, delayed_rad, self.active if env_mask is None else env_mask)
        self.tick += 1

        contacts = self.contacts = self.plant.compute_contacts()
        self.active = self.active & ~self.plant.diverged
        self.active &= contacts.held.sum(axis=1) >= self.target_counts
        all_on_face = (contacts.on_face | ~contacts.touching).all(axis=1)
        reward = self.active & all_on_face & (contacts.touching.sum(axis=1) == self.target_counts)
        return self._read_sensors(), reward.astype(np.float32)

    @property
    def applied_rad(self) -> Array:
        return self._setpoint_history_rad[0]

    @property
    def episode_ticks(self) -> Array:
        """Control ticks since each environment's last reset."""
        return self.tick - self._start_ticks

    def compute_successes(self) -> Array:
        """Return whether each environment holds exactly its target count and has not diverged."""
        return self.active & self.contacts.has_exact_count(self.target_counts)

    def _get_current_noise(self) -> tuple[Array, Array, Array]:
        noise, joint_count = (
            self._noise[np.arange(self.plant.num_envs), self.episode_ticks],
            self._joint_count,
        )
        return (
            noise[:, :joint_count],
            noise[:, joint_count : 2 * joint_count],
            noise[:, 2 * joint_count :],
        )

    def _read_sensors(self) -> Signals:
        joint_noise, _, taxel_noise = self._get_current_noise()
        return {
            signals.HAND_JOINTS: self.plant.measure_joints_rad(joint_noise),
            signals.HAND_TARGET: self.applied_rad,
            signals.SKIN_TAXELS: self.plant.measure_skin_n(self.contacts, taxel_noise),
        }
