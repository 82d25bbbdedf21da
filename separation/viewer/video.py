"""Export a recorded trial as an MP4 video with the web viewer's layout."""

import os
import textwrap
from functools import cache
from io import BytesIO
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

from separation.core.errors import ConfigError
from separation.core.files import write_new
from separation.hardware.signals import RATE_HZ, TICK_S
from separation.policies.progress import create_progress_bar
from separation.viewer.canvas import PANEL_HEIGHT, PANEL_WIDTH, Canvas, Primitive
from separation.viewer.colours import BACKGROUND, ESTIMATE, GROUND_TRUTH, LIGHT_GREY
from separation.viewer.frame import HEADER_ROW, Frame, StatusLine
from separation.viewer.playback import Playback
from separation.viewer.rasteriser import Rasteriser

WIDTH, HEIGHT = 1280, 720
_MARGIN, _LINE_HEIGHT, _FONT_SIZE = 20, 22, 15
_SCENE_WIDTH = WIDTH - PANEL_WIDTH - 2 * _MARGIN
_WRAP_CHARACTERS, _WRAP_LINES = 38, 4
_OVERSAMPLING = 2
"""Pillow has no anti-aliasing, so each image is drawn larger by this factor and downsampled."""
_load_font = cache(ImageFont.load_default)


def save_video(playback: Playback, path: Path) -> None:
    if path.suffix.lower() != ".mp4":
        raise ConfigError(f"Cannot write a video as {path}. End its name in .mp4.")
    if os.path.lexists(path):
        raise ConfigError(f"{path} exists already. Give a new name.")
    if not os.access(path.parent, os.W_OK):
        raise ConfigError(f"Cannot write to {path.parent}. Give a writable directory.")
    rasteriser = Rasteriser(playback.renderer.camera, _SCENE_WIDTH, HEIGHT)
    content = BytesIO()  # Encode in memory, so that an interruption leaves no partial file.
    progress_bar = create_progress_bar("Encoding", playback.tick_count, transient=True)
    with progress_bar, av.open(content, "w", format="mp4") as file:
        stream = file.add_stream("h264", RATE_HZ, {"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for tick in range(playback.tick_count):
            image = _render_image(rasteriser, playback.build_frame(tick), tick * TICK_S)
            file.mux(stream.encode(av.VideoFrame.from_image(image)))
            progress_bar.update()
        file.mux(stream.encode())
    write_new(path, content.getvalue())


def _render_image(rasteriser: Rasteriser, frame: Frame, time_s: float) -> Image.Image:
    canvas = Canvas()
    rasteriser.draw_shapes(canvas, frame.shapes)
    canvas.draw_box(_SCENE_WIDTH, 0, WIDTH, HEIGHT, BACKGROUND)
    canvas.draw_line([_SCENE_WIDTH, 0, _SCENE_WIDTH, HEIGHT], LIGHT_GREY)
    x, y = _SCENE_WIDTH + _MARGIN, _MARGIN + _LINE_HEIGHT / 2
    for line in (StatusLine("Time", f"{time_s:.2f} s"), *frame.lines):
        canvas.draw_text(x, y, line.label, size=_FONT_SIZE)
        for text_line in textwrap.wrap(line.text, _WRAP_CHARACTERS, max_lines=_WRAP_LINES):
            canvas.draw_text(x + 76, y, text_line, line.colour, _FONT_SIZE)
            y += _LINE_HEIGHT
    top = HEIGHT - PANEL_HEIGHT - _MARGIN
    for index, row in enumerate((HEADER_ROW, *frame.rows), -len(frame.rows) - 1):
        y = top + index * _LINE_HEIGHT
        canvas.draw_text(x, y, row.quantity, size=_FONT_SIZE)
        canvas.draw_text(x + 130, y, row.estimate, ESTIMATE, _FONT_SIZE)
        canvas.draw_text(x + 250, y, row.truth, GROUND_TRUTH, _FONT_SIZE)

    image = Image.new("RGB", (_OVERSAMPLING * WIDTH, _OVERSAMPLING * HEIGHT), BACKGROUND)
    draw = ImageDraw.Draw(image, "RGBA")
    for layer, offset in ((canvas, (0, 0)), (frame.panel, (x, top))):
        for primitive in layer.primitives:
            _draw_primitive(draw, primitive, offset)
    return image.reduce(_OVERSAMPLING)


def _draw_primitive(
    draw: ImageDraw.ImageDraw, primitive: Primitive, offset: tuple[int, int]
) -> None:
    points = [_OVERSAMPLING * (value + offset[i % 2]) for i, value in enumerate(primitive.points)]
    colour, size = (
        (*primitive.colour, round(255 * primitive.opacity)),
        _OVERSAMPLING * primitive.size,
    )
    if primitive.kind == "polygon":
        draw.polygon(points, colour)
    elif primitive.kind == "line":
        draw.line(points, colour, round(size))
    elif primitive.kind == "disc":
        draw.circle(points, size, colour)
    else:
        text = primitive.text.replace("–", "-")  # Pillow's default font has no en dash.
        draw.text(
            (points[0], points[1]),
            text,
            colour,
            _load_font(size),
            "mm" if primitive.centred else "lm",
        )
