"""Renderer of the pellet task: fingers, pellets, taxel forces and the count estimate."""

from dataclasses import replace

import mujoco
import numpy as np

from separation.core.errors import ConfigError
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import CONTACT_MAP, HAND_JOINTS, SKIN_TAXELS, Array, is_finite
from separation.policies.pellets.verdict import COUNT
from separation.policies.runtime.controller import VERDICT
from separation.sim_bridge.pellets.mjcf import to_rotation_matrix
from separation.sim_bridge.pellets.model import (
    MAX_PELLETS,
    NOMINAL,
    SimulationConfig,
    build_model_xml,
)
from separation.sim_bridge.pellets.scene import build_scene_config
from separation.sim_bridge.pellets.skin import MAP_POINTS
from separation.trials.topics import POLICY_ESTIMATES, TRIAL_STATUS, TRUTH
from separation.viewer.canvas import PANEL_WIDTH, Canvas
from separation.viewer.colours import ESTIMATE, GROUND_TRUTH, LIGHT_GREY, METAL, MUTED, SENSOR, TEXT
from separation.viewer.pellet_parts import create_part_shape
from separation.viewer.scene import (
    UNKNOWN,
    Camera,
    EstimateRow,
    Shape,
    Snapshot,
    format_value,
    get_scalar,
)

MAX_TAXEL_N = 0.5
"""The force at the darkest shade. The scale is fixed, so that noise does not look like contact."""
MAX_DISTANCE_M = 0.15
"""Largest distance from the origin at which a pellet is drawn; a dropped one falls indefinitely."""
_MAP_SIDE, _MAP_PITCH = 112, 124
_BARS_BOTTOM, _BARS_HEIGHT = 264, 92


class PelletRenderer:
    camera = Camera((0.19, 0.035, 0.03), (0.0, 0.0, 0.012))
    topics: tuple[str, ...] = (HAND_JOINTS, SKIN_TAXELS, CONTACT_MAP)

    def __init__(self, robot: RobotConfig) -> None:
        try:
            self._sim_config = sim_config = SimulationConfig(scene=build_scene_config(robot))
        except ConfigError:  # A real hand may have no MuJoCo model; still show its taxels.
            self._sim_config = sim_config = NOMINAL
        self._model = mujoco.MjModel.from_xml_string(build_model_xml(0, sim_config, visual=True))
        self._data, self._part = mujoco.MjData(self._model), create_part_shape(sim_config.solid)
        names, model_names = (
            robot.hand.joint_names if robot.hand else (),
            sim_config.fingers.joint_names,
        )
        has_model_joints = set(model_names) <= set(names)
        self._joint_indices = (
            [names.index(name) for name in model_names] if has_model_joints else None
        )

    def create_shapes(self, snapshot: Snapshot) -> list[Shape]:
        if truth := snapshot.get(TRUTH):
            positions_m = np.array(truth["pellets_m"])
            quaternions = truth.get("turns") or [(1, 0, 0, 0)] * len(positions_m)
            part = self._part
            pellets = [
                replace(
                    part,
                    name=f"pellet{i}",
                    position_m=position_m,
                    axes=to_rotation_matrix(quaternion) @ part.axes,
                )
                for i, (position_m, quaternion) in enumerate(
                    zip(positions_m, quaternions, strict=True)
                )
                if np.linalg.norm(position_m) < MAX_DISTANCE_M
            ]
            return self._create_hand_shapes(np.array(truth["hand_rad"])) + pellets
        if self._joint_indices and HAND_JOINTS in snapshot:
            return self._create_hand_shapes(
                self._sim_config.fingers.compute_qpos(snapshot[HAND_JOINTS][self._joint_indices])
            )
        return []

    def create_estimate_rows(self, snapshot: Snapshot) -> list[EstimateRow]:
        estimates = snapshot[POLICY_ESTIMATES]
        probabilities, name = (
            _get_count_probabilities(snapshot),
            "Pellets" if self._sim_config.solid.is_sphere else "Parts",
        )
        count = (
            UNKNOWN
            if probabilities is None
            else f"{probabilities.argmax()} ({probabilities.max():.0%})"
        )
        return [
            EstimateRow(
                name, count, format_value(get_scalar(snapshot.get(TRUTH, {}), COUNT), "{:.0f}")
            ),
            EstimateRow("Verdict", str(estimates.get(VERDICT, UNKNOWN)), ""),
        ]

    def draw_panel(self, snapshot: Snapshot) -> Canvas:
        canvas, taxels_n = Canvas(), snapshot.get(SKIN_TAXELS)
        contacts = np.array(snapshot[POLICY_ESTIMATES].get("contact_map", ()))
        contact_map = contacts.reshape(MAP_POINTS, -1) if contacts.size == MAP_POINTS**2 else None
        skin = None if taxels_n is None else taxels_n / MAX_TAXEL_N
        maps = (
            (f"Skin, 0 to {MAX_TAXEL_N:g} N", skin, SENSOR),
            ("Believed contacts", contact_map, ESTIMATE),
            ("True contacts", snapshot.get(CONTACT_MAP), GROUND_TRUTH),
        )
        for index, (title, fractions, colour) in enumerate(maps):
            canvas.draw_text(index * _MAP_PITCH, 9, title)
            canvas.draw_heat_map(index * _MAP_PITCH, 22, _MAP_SIDE, fractions, colour)
        _draw_count_histogram(canvas, snapshot)
        return canvas

    def _create_hand_shapes(self, position_rad: Array) -> list[Shape]:
        model, data = self._model, self._data
        data.qpos[:] = position_rad
        mujoco.mj_kinematics(model, data)
        shapes = []
        for index in range(model.ngeom):
            geom, name = model.geom(index), f"hand{index}"
            size_m, position_m = tuple(geom.size), data.geom_xpos[index].copy()
            axes = data.geom_xmat[index].reshape(3, 3).copy()
            if geom.type == mujoco.mjtGeom.mjGEOM_BOX:
                colour = SENSOR if geom.name == "forefinger" else MUTED
                shapes.append(Shape(name, "box", size_m, position_m, colour, axes, opacity=0.45))
            else:
                shapes.append(Shape(name, "capsule", size_m[:2], position_m, METAL, axes))
        return shapes


def _get_count_probabilities(snapshot: Snapshot) -> Array | None:
    probabilities = np.ravel(snapshot[POLICY_ESTIMATES].get(COUNT, ()))
    return (
        probabilities
        if len(probabilities) == MAX_PELLETS + 1 and is_finite(probabilities)
        else None
    )


def _draw_count_histogram(canvas: Canvas, snapshot: Snapshot) -> None:
    probabilities, pitch = _get_count_probabilities(snapshot), PANEL_WIDTH / (MAX_PELLETS + 1)
    true_count, target = (
        snapshot.get(TRUTH, {}).get(COUNT),
        snapshot.get(TRIAL_STATUS, {}).get("target"),
    )
    canvas.draw_text(0, 158, "Chance of each count. The target is underlined.")
    for count in range(MAX_PELLETS + 1):
        left, centre = count * pitch + 2, (count + 0.5) * pitch
        canvas.draw_box(left, _BARS_BOTTOM - _BARS_HEIGHT, pitch - 4, _BARS_HEIGHT, LIGHT_GREY)
        if (
            probabilities is not None
            and (height := _BARS_HEIGHT * min(probabilities[count], 1)) > 0.5
        ):
            canvas.draw_box(left, _BARS_BOTTOM - height, pitch - 4, height, ESTIMATE)
        if count == true_count:
            canvas.draw_disc((centre, _BARS_BOTTOM + 12), 9, GROUND_TRUTH)
        if count == target:
            canvas.draw_line(
                [left + 2, _BARS_BOTTOM + 24, left + pitch - 6, _BARS_BOTTOM + 24], TEXT, 2
            )
        canvas.draw_text(centre, _BARS_BOTTOM + 12, str(count), TEXT, centred=True)


create_renderer = PelletRenderer
