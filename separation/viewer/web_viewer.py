"""The browser viewer, served by viser on the loopback interface only."""

from contextlib import redirect_stdout
from html import escape
from io import StringIO
from typing import Any

import numpy as np
import viser
from viser.transforms import SO3

from separation.viewer.canvas import PANEL_HEIGHT, PANEL_WIDTH, Canvas, Primitive
from separation.viewer.colours import ESTIMATE, GROUND_TRUTH, MUTED, Colour
from separation.viewer.frame import HEADER_ROW, Frame, StatusLine
from separation.viewer.scene import Camera, EstimateRow, Shape

HOST, PORT = "127.0.0.1", 8080
"""The server's address. If the port is in use, viser takes the next free one."""
SCENE_SCALE = 20.0
"""Scales all lengths, because viser's camera controls suit scenes several metres wide."""
_LIGHT_OFFSET_M = np.array([0.05, -0.15, 0.35])


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Open no public tunnel. A client can request one even though the button is hidden."""


class WebViewer:
    def __init__(self, camera: Camera) -> None:
        with redirect_stdout(StringIO()):  # Suppress viser's start-up banner.
            self._server = server = _Server(HOST, PORT, label="separation", verbose=False)
        self.url = f"http://{HOST}:{server.get_port()}"
        self.gui = server.gui
        self.gui.configure_theme(show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()
        self.gui.main_panel.set_width(PANEL_WIDTH + 30)
        # Use simple lights: without a GPU, the default lighting takes seconds per frame.
        server.scene.configure_environment_map(None)
        server.scene.configure_default_lights(enabled=False)
        server.scene.add_light_ambient("/ambient", intensity=1.7)
        light_position = SCENE_SCALE * (np.array(camera.position_m) + _LIGHT_OFFSET_M)
        server.scene.add_light_directional("/lamp", intensity=2.2, position=light_position)
        server.initial_camera.position = SCENE_SCALE * np.array(camera.position_m)
        server.initial_camera.look_at = SCENE_SCALE * np.array(camera.look_at_m)
        server.initial_camera.fov = camera.field_of_view_rad
        # A high `order` keeps the text below later controls, so that its height cannot move them.
        self._sidebar = self.gui.add_html("", order=1e6)
        self._handles: dict[str, Any] = {}

    @property
    def has_clients(self) -> bool:
        return bool(self._server.get_clients())

    def show_frame(self, frame: Frame) -> None:
        """Send the frame without blocking. A slow client skips to the latest frame."""
        with self._server.atomic():
            self._sidebar.content = (
                _render_status(frame.lines)
                + _render_estimates(frame.rows)
                + _render_svg(frame.panel)
            )
            for shape in frame.shapes:
                if shape.name not in self._handles:
                    self._handles[shape.name] = self._add_shape(shape)
                self._handles[shape.name].position = SCENE_SCALE * shape.position_m
                self._handles[shape.name].wxyz = SO3.from_matrix(shape.axes).wxyz
            visible_names = {shape.name for shape in frame.shapes}
            for name, handle in self._handles.items():
                handle.visible = name in visible_names

    def close(self) -> None:
        self._server.flush()
        with redirect_stdout(StringIO()):
            self._server.stop()

    def _add_shape(self, shape: Shape) -> Any:
        scene, name, size = (
            self._server.scene,
            f"/{shape.name}",
            SCENE_SCALE * np.array(shape.size_m),
        )
        material: dict[str, Any] = {"color": shape.colour}
        if shape.opacity < 1:
            material["opacity"] = shape.opacity
        if shape.kind == "box":
            return scene.add_box(name, dimensions=2 * size, **material)
        if shape.kind == "polyhedron":
            fans = [face[[0, i - 1, i]] for face in shape.faces_m for i in range(2, len(face))]
            vertices = SCENE_SCALE * np.concatenate(fans)
            triangles = np.arange(len(vertices)).reshape(-1, 3)
            return scene.add_mesh_simple(name, vertices, triangles, flat_shading=True, **material)
        radius, half_length = size.tolist()
        if not half_length:
            return scene.add_icosphere(name, radius, **material)
        shaft = scene.add_cylinder(name, radius, 2 * half_length, **material)
        for end in (-1, 1):
            scene.add_icosphere(
                f"{name}/{end}", radius, position=(0, 0, end * half_length), **material
            )
        return shaft


def _render_status(lines: list[StatusLine]) -> str:
    rows = [
        _render_cell(line.label, MUTED, 20) + _render_cell(line.text, line.colour, 80)
        for line in lines
    ]
    return _render_table("status", rows)


def _render_estimates(rows: list[EstimateRow]) -> str:
    cells = [
        _render_cell(row.quantity, MUTED, 36)
        + _render_cell(row.estimate, ESTIMATE, 34)
        + _render_cell(row.truth, GROUND_TRUTH, 30)
        for row in (HEADER_ROW, *rows)
    ]
    return _render_table("beliefs", cells)


def _render_cell(text: str, colour: Colour, width_percent: int) -> str:
    style = f"color:rgb{colour};width:{width_percent}%;vertical-align:top;overflow-wrap:anywhere"
    return f'<td style="{style}">{escape(text)}</td>'


def _render_table(name: str, rows: list[str]) -> str:
    style = "width:calc(100% - 20px);margin:4px 10px 12px;font-size:14px;font-weight:500"
    return f'<table id="{name}" style="{style}"><tr>{"</tr><tr>".join(rows)}</tr></table>'


def _render_svg(canvas: Canvas) -> str:
    view_box, primitives = (
        f"0 0 {PANEL_WIDTH} {PANEL_HEIGHT}",
        "".join(map(_render_primitive, canvas.primitives)),
    )
    return f'<svg id="panel" viewBox="{view_box}" style="margin:0 10px">{primitives}</svg>'


def _render_primitive(primitive: Primitive) -> str:
    x, y, *_ = numbers = [f"{number:.1f}" for number in primitive.points]
    points, colour = f'points="{" ".join(numbers)}"', f'"rgb{primitive.colour}"'
    if primitive.kind == "polygon":
        return f'<polygon {points} fill={colour} opacity="{primitive.opacity}"/>'
    if primitive.kind == "line":
        return f'<polyline {points} fill="none" stroke={colour} stroke-width="{primitive.size}"/>'
    if primitive.kind == "disc":
        return f'<circle cx="{x}" cy="{y}" r="{primitive.size}" fill={colour}/>'
    anchor = (
        f'text-anchor="{"middle" if primitive.centred else "start"}" dominant-baseline="central"'
    )
    font = f'font-size="{primitive.size}" fill={colour}'
    return f'<text x="{x}" y="{y}" {anchor} {font}>{escape(primitive.text)}</text>'
