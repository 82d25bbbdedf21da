"""The World implementation for the pellet task, used by the simulation node and emulators."""

from functools import lru_cache
from typing import Any

import numpy as np

from separation.hardware import signals
from separation.hardware.grasp import CLOSE, WITHDRAW
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array, Signals
from separation.sim_bridge.pellets.grasps import create_episode_generator, make_grasps
from separation.sim_bridge.pellets.model import MAX_PELLETS, SimulationConfig, build_model
from separation.sim_bridge.pellets.plant import PelletPlant
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.scene import build_scene_config

_NO_PELLETS = np.full((1, MAX_PELLETS, 3), np.nan)
_OPEN_TOLERANCE_RAD = 0.01


class PelletWorld:
    """A simulated hand. Pellets spawn in phase CLOSE, and gravity acts on them from WITHDRAW."""

    def __init__(self, robot: RobotConfig, randomisation: Randomisation | None = None) -> None:
        self.sim_config = sim_config = SimulationConfig(scene=build_scene_config(robot))
        assert robot.hand is not None
        hand, self._skin = sim_config.scene.hand, sim_config.scene.skin
        self._joint_indices = [hand.joint_names.index(name) for name in robot.hand.joint_names]
        for count in range(MAX_PELLETS + 1):
            # Compile and cache every model now, because compiling in a trial would delay a tick.
            build_model(count, sim_config)
        self.plant = PelletPlant(1, sim_config=sim_config)
        self.randomisation = randomisation or Randomisation()
        self._target_rad = np.array(hand.grasp.open_rad)
        self._layout_m, self._zero_rad = _NO_PELLETS, np.zeros((1, len(self._joint_indices)))
        self._get_grasp = lru_cache(2)(
            lambda seed, index: make_grasps(
                "evaluation", seed, [index], 1, sim_config, self.randomisation
            )
        )
        self._generator = np.random.default_rng(0)
        self._parameters = self.randomisation.sample([self._generator], self.sim_config.scene)
        self._initial_noise_state = self._generator.bit_generator.state
        self._reset_plant(_NO_PELLETS, self._target_rad)
        # Build the skin model's cached tables now, which would otherwise delay the first tick.
        self.plant.measure_skin_n(self.plant.compute_contacts(), np.zeros(1))

    @property
    def diverged(self) -> bool:
        return bool(self.plant.diverged[0])

    def prepare_reset(self, seed: int, index: int) -> None:
        self._get_grasp(seed, index)

    def reset(self, seed: int, index: int) -> None:
        grasp = self._get_grasp(seed, index)
        self._layout_m, self._zero_rad = grasp.layout_m, grasp.zero_rad
        self._generator = create_episode_generator("evaluation", seed, index)
        self._parameters = self.randomisation.sample([self._generator], self.sim_config.scene)
        self._initial_noise_state = self._generator.bit_generator.state
        # Keep the current joint angles: at a gripping hand's setpoint the pads would intersect.
        self._reset_plant(_NO_PELLETS, self.plant.get_joints_rad()[0])

    def advance(self, dt_s: float) -> None:
        self.plant.advance(dt_s, self._target_rad[None])

    def read_sensors(self, device: str) -> Signals:
        if device == "skin":
            noise = self._generator.standard_normal(self._skin.rows * self._skin.cols)
            taxels_n = self.plant.measure_skin_n(self.plant.compute_contacts(), noise)
            return {signals.SKIN_TAXELS: taxels_n[0]}
        noise = self._generator.standard_normal(len(self._joint_indices))
        joints_rad = self.plant.measure_joints_rad(noise)
        return {signals.HAND_JOINTS: joints_rad[0, self._joint_indices]}

    def target(self, device: str) -> Array:
        return self._target_rad[self._joint_indices]

    def apply_target(self, device: str, target: Array) -> None:
        self._target_rad[self._joint_indices] = target

    def enter_phase(self, phase: str) -> None:
        if self.diverged:
            return
        if phase == CLOSE:
            # The duration and accuracy of the opening move depend on the previous trial. Restore
            # the noise state and the open pose, so that this trial does not.
            self._generator.bit_generator.state = self._initial_noise_state
            open_rad = np.array(self.sim_config.scene.hand.grasp.open_rad)
            is_open = np.abs(self._target_rad - open_rad).max() < _OPEN_TOLERANCE_RAD
            self._reset_plant(
                self._layout_m, open_rad if is_open else self._target_rad, in_box=True
            )
        elif phase == WITHDRAW:
            self.plant.enable_gravity()

    def get_true_signals(self) -> Signals:
        return {signals.CONTACT_MAP: self.plant.compute_contacts().compute_contact_map()[0]}

    def get_ground_truth(self) -> dict[str, Any]:
        poses = self.plant.pellet_poses[0, : self.plant.pellet_counts[0]].round(6)
        truth = {
            "count": int(self.plant.compute_contacts().held.sum()),
            "hand_rad": self.plant.hand_rad[0].round(5).tolist(),
            "pellets_m": poses[:, :3].tolist(),
        }
        return (
            truth if self.sim_config.solid.is_sphere else truth | {"turns": poses[:, 3:].tolist()}
        )

    def evaluate_outcome(self, target: int | None) -> dict[str, Any]:
        contacts = self.plant.compute_contacts()
        success = (
            target is not None and not self.diverged and bool(contacts.has_exact_count(target)[0])
        )
        return {"success": success, "count": int(contacts.held.sum())}

    def _reset_plant(self, pellets_m: Array, joints_rad: Array, in_box: bool = False) -> None:
        hand_rad = self.sim_config.fingers.compute_qpos(joints_rad + self._zero_rad)
        self.plant.reset(hand_rad, pellets_m, self._zero_rad, self._parameters, in_box)


build_world = PelletWorld
