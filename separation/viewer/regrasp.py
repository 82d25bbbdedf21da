"""Renderer of the re-grasp task: gripper, bar, marker shear and the centre-of-mass estimate.

The origin is the robot file's `arm.bar.centre_m`; x runs along the bar.
"""

import mujoco
import numpy as np

from separation.hardware.regrasp_config import get_regrasp_sections
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import ARM_POSE, GEL_SHEAR, GRIPPER_JOINTS, Array, is_finite
from separation.policies.regrasp.compatibility import CENTRE_OF_MASS, STABLE, WEIGHT
from separation.sim_bridge.regrasp.gel import PAD_HALF_SIZE_M
from separation.sim_bridge.regrasp.scenes import SCENES
from separation.trials.topics import POLICY_ESTIMATES, TRUTH
from separation.viewer.canvas import PANEL_WIDTH, Canvas
from separation.viewer.colours import (
    ALARM,
    ESTIMATE,
    GROUND_TRUTH,
    LIGHT_GREY,
    METAL,
    MUTED,
    SENSOR,
    TEXT,
    Colour,
)
from separation.viewer.scene import Camera, EstimateRow, Shape, Snapshot, format_value, get_scalar

MIN_ARROW_SCALE_M = 5e-5
"""The least shear that gives a full-length arrow, so that noise does not look like shear."""
_BAR, _TABLE, _HOUSING = (222, 196, 140), (226, 229, 233), (73, 80, 87)
_PAD_M, _FINGER_M, _FINGER_LENGTH_M = 0.002, 0.003, 0.06
_FIELD_WIDTH, _FIELD_HEIGHT, _TOP = 176, 196, 20
_SIDE_VIEW_Y, _SIDE_VIEW_HALF_WIDTH = 256, 160
_, _ACROSS, _UP = np.eye(3)


class RegraspRenderer:
    camera = Camera((0.0, -0.56, 0.17), (0.0, 0.0, 0.03))
    topics: tuple[str, ...] = (ARM_POSE, GRIPPER_JOINTS, GEL_SHEAR)

    def __init__(self, robot: RobotConfig) -> None:
        arm, self._gripper, _ = get_regrasp_sections(robot)
        self._bar = arm.bar
        self._axes = np.array([arm.bar.direction, np.cross(_UP, arm.bar.direction), _UP])
        # The scene name is not validated for hardware, so fall back to the default scene.
        self._scene = SCENES.get(arm.bar.scene, SCENES["bar"])
        self._half_m = np.array(self._scene.size_m) / 2

    def create_shapes(self, snapshot: Snapshot) -> list[Shape]:
        table_m = np.array([0, 0, -self._half_m[2] - 0.004])
        shapes = [Shape("table", "box", (0.135, 0.07, 0.004), table_m, _TABLE, is_background=True)]
        pads_m = self._compute_pad_position_m(snapshot)
        shapes += self._create_gripper_shapes(pads_m, snapshot.get(GRIPPER_JOINTS, [np.nan])[0])
        truth = snapshot.get(TRUTH, {})
        centre_m, axes = np.zeros(3), np.eye(3)
        if truth:
            cos, sin = np.cos(truth["tilt_rad"]), np.sin(truth["tilt_rad"])
            centre_m = np.array([0, 0, truth["lift_m"]])
            axes = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
            shapes.append(Shape("bar", "box", tuple(self._half_m), centre_m, _BAR, axes))
            shapes += self._create_load_shapes(truth, centre_m, axes)
        else:
            size_m = self._bar.reach_m, self._gripper.limits.contact_opening_m / 2, 0.0005
            position_m = np.array([0, 0, -self._half_m[2]])
            shapes.append(
                Shape("bar_footprint", "box", size_m, position_m, _BAR, is_background=True)
            )
        # Draw the centre-of-mass markers on the camera's side, where the gripper cannot hide them.
        near_m = -self._half_m[1] - 0.014
        for name, values, colour, side in _list_com_sources(snapshot):
            up_m = 0.005 - 0.005 * side
            position_m = centre_m + axes @ (get_scalar(values, CENTRE_OF_MASS), near_m, up_m)
            shapes.append(Shape(name, "capsule", (0.004, 0), position_m, colour))
        return shapes

    def create_estimate_rows(self, snapshot: Snapshot) -> list[EstimateRow]:
        estimates, truth = snapshot[POLICY_ESTIMATES], snapshot.get(TRUTH, {})

        def create_row(quantity: str, key: str, pattern: str, scale: float = 1.0) -> EstimateRow:
            estimated, actual = (
                format_value(scale * get_scalar(v, key), pattern) for v in (estimates, truth)
            )
            return EstimateRow(quantity, estimated, actual)

        tilt = format_value(np.degrees(get_scalar(truth, "tilt_rad")), "tilt {:z.1f}°")
        return [
            create_row("Centre of mass", CENTRE_OF_MASS, "{:z.1f} mm", 1000),
            create_row("Weight", WEIGHT, "{:.2f} N"),
            EstimateRow(
                "Grasp", format_value(get_scalar(estimates, STABLE), "{:.0%} stable"), tilt
            ),
        ]

    def draw_panel(self, snapshot: Snapshot) -> Canvas:
        canvas = Canvas()
        canvas.draw_text(0, 9, "Marker shear")
        canvas.draw_box(0, _TOP, _FIELD_WIDTH, _FIELD_HEIGHT, LIGHT_GREY)
        longest_m = _draw_markers(canvas, snapshot[GEL_SHEAR]) if GEL_SHEAR in snapshot else np.nan
        opening_m, effort_n = snapshot.get(GRIPPER_JOINTS, (np.nan, np.nan))
        readings = {
            "Longest arrow": format_value(1000 * longest_m, "{:.3f} mm"),
            "Grip effort": format_value(effort_n, "{:.2f} N"),
            "Opening": format_value(1000 * opening_m, "{:.1f} mm"),
        }
        for index, (name, text) in enumerate(readings.items()):
            canvas.draw_text(_FIELD_WIDTH + 24, _TOP + 26 + 62 * index, name)
            canvas.draw_text(_FIELD_WIDTH + 24, _TOP + 46 + 62 * index, text, TEXT, 18)
        self._draw_side_view(canvas, snapshot)
        return canvas

    def _draw_side_view(self, canvas: Canvas, snapshot: Snapshot) -> None:
        """Draw the bar from the side, with the pads and the estimated and true centres of mass."""

        def to_pixel_x(position_m: float) -> float:
            fraction = position_m / (self._bar.reach_m + PAD_HALF_SIZE_M[0])
            return PANEL_WIDTH / 2 + _SIDE_VIEW_HALF_WIDTH * np.clip(fraction, -1, 1)

        canvas.draw_box(to_pixel_x(-np.inf), _SIDE_VIEW_Y - 5, 2 * _SIDE_VIEW_HALF_WIDTH, 10, _BAR)
        if np.isfinite(x := to_pixel_x(self._compute_pad_position_m(snapshot)[0])):
            canvas.draw_box(x - 10, _SIDE_VIEW_Y - 7, 20, 14, SENSOR)
        for name, values, colour, side in _list_com_sources(snapshot):
            if np.isfinite(x := to_pixel_x(get_scalar(values, CENTRE_OF_MASS))):
                tip, base = _SIDE_VIEW_Y + 6 * side, _SIDE_VIEW_Y + 16 * side
                canvas.draw_polygon([x, tip, x - 6, base, x + 6, base], colour)
                canvas.draw_text(x, base + 9 * side, name, colour, centred=True)

    def _create_load_shapes(self, truth: Snapshot, centre_m: Array, axes: Array) -> list[Shape]:
        """Return the load's shape, positioned from the true centre of mass, if there is one load.

        The load's length is not published, so it is drawn with the scene's minimum length.
        """
        load, *others = self._scene.loads
        gravity_m_s2 = -mujoco.MjOption().gravity[2]
        load_fraction = 1 - self._scene.body_kg * gravity_m_s2 / truth[WEIGHT]
        size_m = min(load.length_m) / 2, 0.009, load.height_m / 2
        up_m = self._scene.floor_m - self._half_m[2] + load.height_m / 2
        position_m = centre_m + axes @ (truth[CENTRE_OF_MASS] / load_fraction, 0, up_m)
        return [] if others else [Shape("load", "box", size_m, position_m, GROUND_TRUTH, axes)]

    def _compute_pad_position_m(self, snapshot: Snapshot) -> Array:
        return self._axes @ (snapshot.get(ARM_POSE, np.full(3, np.nan))[:3] - self._bar.centre_m)

    def _create_gripper_shapes(self, pads_m: Array, opening_m: float) -> list[Shape]:
        along_m, up_m = PAD_HALF_SIZE_M
        span_m = self._gripper.limits.max_opening_m / 2 + 2 * (_PAD_M + _FINGER_M)
        top_m = pads_m + (_FINGER_LENGTH_M - up_m) * _UP
        shapes = [
            Shape("palm", "box", (0.016, span_m, 0.007), top_m + 0.007 * _UP, _HOUSING),
            Shape("wrist", "box", (0.013, 0.013, 0.02), top_m + 0.034 * _UP, MUTED),
        ]
        for side in (-1, 1):
            pad_m = pads_m + side * (opening_m / 2 + _PAD_M) * _ACROSS
            finger_m = pad_m + side * (_PAD_M + _FINGER_M) * _ACROSS
            finger_m += (_FINGER_LENGTH_M / 2 - up_m) * _UP
            finger_size_m = 0.7 * along_m, _FINGER_M, _FINGER_LENGTH_M / 2
            shapes.append(Shape(f"pad{side}", "box", (along_m, _PAD_M, up_m), pad_m, SENSOR))
            shapes.append(Shape(f"finger{side}", "box", finger_size_m, finger_m, METAL))
        return shapes


def _list_com_sources(snapshot: Snapshot) -> list[tuple[str, Snapshot, Colour, int]]:
    """Return (label, values, colour, side) for estimate and truth. Side -1 is above the bar."""
    estimate, truth = snapshot[POLICY_ESTIMATES], snapshot.get(TRUTH, {})
    return [("belief", estimate, ESTIMATE, -1), ("truth", truth, GROUND_TRUTH, 1)]


def _draw_markers(canvas: Canvas, shear_m: Array) -> float:
    """Draw `shear_m` (rows, columns, 2) as arrows, and return the largest shear in m."""
    rows, columns, _ = shear_m.shape
    pitch = min(_FIELD_WIDTH / (columns + 1), _FIELD_HEIGHT / (rows + 1))
    largest_m = np.linalg.norm(np.nan_to_num(shear_m, posinf=0, neginf=0), axis=-1).max()
    centre = np.array([_FIELD_WIDTH / 2, _TOP + _FIELD_HEIGHT / 2])
    for row, column in np.ndindex(rows, columns):
        start = centre + pitch * np.array([column - (columns - 1) / 2, row - (rows - 1) / 2])
        if is_finite(shear_m[row, column]):
            arrow = 0.9 * pitch * shear_m[row, column] / max(largest_m, MIN_ARROW_SCALE_M)
            canvas.draw_arrow(start, start + arrow, SENSOR)
        else:
            canvas.draw_disc(start, 4, ALARM)
    return float(largest_m)


create_renderer = RegraspRenderer
