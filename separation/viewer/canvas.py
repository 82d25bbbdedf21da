"""A list of 2D primitives, which the web viewer renders as SVG and the video as pixels."""

from typing import Any, Literal, NamedTuple

import numpy as np

from separation.hardware.signals import Array
from separation.viewer.colours import ALARM, LIGHT_GREY, MUTED, TEXT, Colour, blend_colours

PANEL_WIDTH, PANEL_HEIGHT = 360, 290


class Primitive(NamedTuple):
    kind: Literal["polygon", "line", "disc", "text"]
    points: list[float]
    """Flattened (x, y) pairs, in pixels from the top left."""
    colour: Colour
    size: float = 0.0
    """A line's width, a disc's radius or a text's height."""
    opacity: float = 1.0
    text: str = ""
    centred: bool = False
    """Whether text is centred on its x, not left-aligned. It is always centred on its y."""


class Canvas:
    def __init__(self) -> None:
        self.primitives: list[Primitive] = []

    def draw_text(
        self,
        x: float,
        y: float,
        text: str,
        colour: Colour = MUTED,
        size: int = 12,
        centred: bool = False,
    ) -> None:
        self.primitives.append(Primitive("text", [x, y], colour, size, text=text, centred=centred))

    def draw_box(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        self.draw_polygon([x, y, x + width, y, x + width, y + height, x, y + height], colour)

    def draw_polygon(self, points: Any, colour: Colour, opacity: float = 1.0) -> None:
        self.primitives.append(
            Primitive("polygon", np.ravel(points).tolist(), colour, opacity=opacity)
        )

    def draw_line(self, points: Any, colour: Colour, width: float = 1.0) -> None:
        self.primitives.append(Primitive("line", np.ravel(points).tolist(), colour, width))

    def draw_disc(self, centre: Any, radius: float, colour: Colour) -> None:
        self.primitives.append(Primitive("disc", np.ravel(centre).tolist(), colour, radius))

    def draw_arrow(self, start: Array, end: Array, colour: Colour) -> None:
        self.draw_disc(start, 1.8, TEXT)
        if (length := np.linalg.norm(end - start)) > 2:
            head_base = (start - end) * min(5 / length, 0.6)
            head_offset = 0.5 * np.array([-head_base[1], head_base[0]])
            self.draw_line([start, end + head_base], colour, 1.5)
            self.draw_polygon(
                [end, end + head_base + head_offset, end + head_base - head_offset], colour
            )

    def draw_heat_map(
        self, x: float, y: float, size: float, fractions: Array | None, colour: Colour
    ) -> None:
        """Draw `fractions` (rows, columns) from 0 to 1, with row 0 at the bottom and NaN in red."""
        if fractions is None:
            self.draw_box(x, y, size, size, LIGHT_GREY)
            self.draw_text(x + size / 2, y + size / 2, "none", centred=True)
            return
        cell_size = size / max(fractions.shape)
        for (row, column), fraction in np.ndenumerate(fractions[::-1].clip(0, 1)):
            fill = blend_colours(LIGHT_GREY, colour, fraction) if np.isfinite(fraction) else ALARM
            self.draw_box(
                x + column * cell_size,
                y + row * cell_size,
                0.92 * cell_size,
                0.92 * cell_size,
                fill,
            )
