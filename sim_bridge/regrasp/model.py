"""The MuJoCo model: table, gripper carriage, body and loads, moving in the plane of the pads."""

from itertools import pairwise

import mujoco
import numpy as np

from separation.hardware.signals import Array
from separation.sim_bridge.regrasp.gel import PAD_HALF_SIZE_M
from separation.sim_bridge.regrasp.scenes import Scene

CARRIAGE, TILT, SLIP, LOADS = slice(0, 2), 2, slice(3, 5), slice(5, None)
"""Indices into qpos and qvel. The body attaches to the carriage by a hinge at the pads' centre
and two slide joints. In those coordinates the gel's stiffness is diagonal at any grip position."""
BODY, LOAD_BODIES = 2, slice(3, None)

CARRIAGE_KG = 1e4
"""Carriage inertia, large so that the arm acts as a position servo that no load deflects."""
PALM_TILT_RAD = 0.5
"""Tilt at which the body collides with the gripper's palm."""
TABLE_FRICTION = 0.4
_FOOT_RADIUS_M = 0.001
# Use a high impedance: with MuJoCo's default, a load creeps at tilts far below its friction angle.
_STIFF_SOLIMP = "0.9999 0.9999 0.001"
_TABLE_TIME_CONSTANT_S = 0.02
_PENETRATION_M = 2.5e-4


def compute_table_impedance(weight_n: Array, inverse_mass_1_kg: Array) -> Array:
    """Return the contact impedance at which `weight_n` on one foot penetrates by _PENETRATION_M.

    MuJoCo separates sliding contacts slightly, so a foot dragged over a stiffer table bounces.
    """
    return 1 / (1 + _PENETRATION_M / (_TABLE_TIME_CONSTANT_S**2 * weight_n * inverse_mass_1_kg))


def list_adjacent_loads(scene: Scene) -> list[tuple[int, int]]:
    """Return the index pairs (lower x, higher x) of adjacent loads in the same lane."""
    lanes = sorted({load.lane for load in scene.loads})
    members = [[i for i, load in enumerate(scene.loads) if load.lane == lane] for lane in lanes]
    return [pair for lane in members for pair in pairwise(lane)]


def build_model(scene: Scene, timestep_s: float) -> mujoco.MjModel:
    """Compile the scene. The origin is the resting body's centre; x is along it and z is up."""
    x, y, z = np.array(scene.size_m) / 2
    pad_x, pad_z = PAD_HALF_SIZE_M
    pads = "".join(
        f'<geom size="{pad_x} 0.002 {pad_z}" pos="0 {side * (y + 0.002)} 0" rgba=".2 .4 .8 1"/>'
        for side in (-1, 1)
    )
    feet = "".join(
        f'<geom name="foot{side}" type="sphere" size="{_FOOT_RADIUS_M}" mass="0"'
        f' pos="{side * (x - _FOOT_RADIUS_M)} 0 {_FOOT_RADIUS_M - z}"/>'
        for side in (-1, 1)
    )
    loads = "".join(
        f"""<body pos="0 {0.02 * load.lane} {scene.floor_m - z + load.height_m / 2}">
          <joint name="load{i}" axis="1 0 0" range="{-x} {x}" frictionloss="0.01"/>
          <geom name="load{i}" size="{load.length_m[1] / 2} 0.009 {load.height_m / 2}"
                mass="{load.mass_kg[1]}" rgba=".8 .3 .2 1"/>
        </body>"""
        for i, load in enumerate(scene.loads)
    )
    gaps = "".join(
        f"""<fixed range="{(scene.loads[a].length_m[1] + scene.loads[b].length_m[1]) / 2} 1">
          <joint joint="load{a}" coef="-1"/><joint joint="load{b}" coef="1"/>
        </fixed>"""
        for a, b in list_adjacent_loads(scene)
    )
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco model="regrasp">
      <compiler angle="radian"/>
      <option timestep="{timestep_s}" cone="elliptic" tolerance="1e-12" jacobian="dense">
        <flag island="disable" sensor="disable" actuation="disable" equality="disable"
              spring="disable" damper="disable" eulerdamp="disable"/>
      </option>
      <default>
        <geom type="box" contype="0" conaffinity="0"/>
        <joint type="slide" solimpfriction="{_STIFF_SOLIMP}" solimplimit="{_STIFF_SOLIMP}"/>
        <tendon solimplimit="{_STIFF_SOLIMP}"/>
        <pair friction="{TABLE_FRICTION} {TABLE_FRICTION} 0 0 0"
              solref="{_TABLE_TIME_CONSTANT_S} 1" solimp="0.5 0.99 {_PENETRATION_M / 2}"/>
      </default>
      <worldbody>
        <light pos="0 -0.3 0.5" dir="0 0.6 -1"/>
        <geom name="table" type="plane" size="0.25 0.15 0.01" pos="0 0 {_PENETRATION_M / 2 - z}"/>
        <body name="carriage">
          <joint axis="1 0 0" armature="{CARRIAGE_KG}"/>
          <joint axis="0 0 1" armature="{CARRIAGE_KG}"/>
          {pads}
          <body name="body">
            <joint type="hinge" axis="0 -1 0" range="{-PALM_TILT_RAD} {PALM_TILT_RAD}"/>
            <joint axis="1 0 0"/>
            <joint axis="0 0 1"/>
            <geom size="{x} {y} {z}" mass="{scene.body_kg}" rgba=".9 .8 .5 .6"/>
            {feet}{loads}
          </body>
        </body>
      </worldbody>
      <contact><pair geom1="table" geom2="foot-1"/><pair geom1="table" geom2="foot1"/></contact>
      <tendon>{gaps}</tendon>
    </mujoco>""")
