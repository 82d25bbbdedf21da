"""The MuJoCo model: thumb, forefinger and a given number of parts, called pellets throughout.

The world origin is midway between the pads at the pinch pose. Its axes are those of the
forefinger's pad in that pose: x across it, y towards the thumb, z up the finger, against gravity.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

import mujoco
import numpy as np

from separation.hardware.pellet_config import PelletSceneConfig, load_bundled_scene_config
from separation.hardware.robot_config import HandConfig
from separation.hardware.signals import Array
from separation.sim_bridge.pellets.fingers import Fingers
from separation.sim_bridge.pellets.mjcf import format_pose
from separation.sim_bridge.pellets.solids import Solid

GRAVITY_M_S2 = 9.81
MAX_PELLETS = 12
MIN_PART_CAPACITY = 5
"""Minimum part_capacity. Below it, a grasp rarely holds more than the largest target count."""
CONTACT_TIME_CONSTANT_S = 0.01


@dataclass(frozen=True, kw_only=True)
class SimulationConfig:
    """The timestep and scene that all environments of a batch share, with derived geometry."""

    timestep_s: float = 0.005
    scene: PelletSceneConfig = field(default_factory=load_bundled_scene_config)

    @cached_property
    def fingers(self) -> Fingers:
        return Fingers(self.scene.model, self.scene.hand.joint_names)

    @cached_property
    def solid(self) -> Solid:
        return Solid(self.scene.part)

    @property
    def face_half_size_m(self) -> Array:
        """Half-size (2,) of the face of the forefinger's pad, across and along the finger."""
        return self.fingers.pad_half_sizes_m[0, ::2]

    def compute_skin_half_size_m(self, border_m: float = 0.0) -> Array:
        """Return the half-size (2,) of the taxel grid plus `border_m`, across and along it."""
        grid = self.scene.skin
        size_m = (np.array([grid.cols, grid.rows]) - 1) * grid.pitch_m + grid.taxel_m
        return (size_m / 2 + border_m).round(9)

    @property
    def overlap_size_m(self) -> Array:
        return np.minimum(self.scene.model.forefinger.size_m, self.scene.model.thumb.size_m)

    @property
    def part_capacity(self) -> float:
        """Number of parts that fit between the pads in one hexagonally packed layer."""
        return float(self.overlap_size_m.prod() / (2 * np.sqrt(3) * self.solid.semi_axes_m.prod()))


NOMINAL = SimulationConfig()


def load_bundled_hand() -> HandConfig:
    return load_bundled_scene_config().hand


@cache
def build_model_xml(
    pellet_count: int, sim_config: SimulationConfig = NOMINAL, visual: bool = False
) -> str:
    """Return the MJCF. Geoms 0 and 1 are the pads and the pellets follow, except with `visual`."""
    fingers, solid = sim_config.fingers, sim_config.solid
    centres_m, axes = fingers.compute_pad_poses(np.array(sim_config.scene.hand.grasp.pinch_rad))
    palm = format_pose(-axes[0].T @ centres_m.mean(axis=0), axes[0].T)
    bodies = "".join(
        f'<body name="pellet{i}" childclass="pellet"><freejoint/><geom name="pellet{i}"/></body>'
        for i in range(pellet_count)
    )
    # Sum the several contacts of a non-spherical part. The net force is in the world frame.
    reduction = "" if solid.is_sphere else 'reduce="netforce"'
    sensors = "".join(
        f'<contact geom1="forefinger" geom2="pellet{i}" data="force" {reduction}/>'
        for i in range(pellet_count)
    )
    pellet = f'{solid.geom} mass="{solid.part.mass_kg!r}"'
    # With any other integrator, the series springs oscillate against the contacts at 5 ms.
    # With the default impratio, friction acts viscously and parts slip at twice the needed grip.
    # The hand's controller compensates gravity, so it is 0 and the plant applies the parts' weight.
    return f"""<mujoco model="pellets">
  <compiler angle="radian"/>
  <option timestep="{sim_config.timestep_s}" gravity="0 0 0" integrator="discrete" cone="elliptic"
          impratio="30" solver="Newton" tolerance="1e-4"/>
  <size memory="2M"/>
  <default>
    <geom solref="{CONTACT_TIME_CONSTANT_S} 1" solimp="0.9999 0.9999 0.001"/>
    <joint solreffriction="0.01 1" solimpfriction="0.99 0.99 0.001"/>
    <default class="pad"><geom condim="{6 if solid.can_roll else 3}" priority="1"/></default>
    <default class="pellet">
      <geom {pellet} condim="3" rgba="0.95 0.55 0.1 1"/>
    </default>
  </default>
  {solid.build_assets_xml()}
  <worldbody>
    <body name="palm" childclass="pad" {palm}>{fingers.build_bodies_xml(visual)}</body>{bodies}
  </worldbody>
  {fingers.build_actuators_xml()}
  <sensor>{sensors}</sensor>
</mujoco>"""


@cache
def build_model(pellet_count: int, sim_config: SimulationConfig = NOMINAL) -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(build_model_xml(pellet_count, sim_config))
