"""Diagnostic plots of tracked gel markers and of a Tekscan recording."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from separation.core.errors import ConfigError
from separation.core.files import write_new
from separation.hardware.signals import Array
from separation.hardware.tactile import IMAGE_SUFFIXES, require_matplotlib

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from separation.hardware.tactile.marker_grid import MarkerGrid
    from separation.hardware.tactile.tekscan_export import TekscanExport
    from separation.hardware.tactile.tracker import TrackingResult


def save_image(path: Path, figure: "Figure") -> None:
    """Write `figure` to a new PNG or JPEG file."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise ConfigError(f"Cannot write an image as {path}. End its name in .png or .jpg.")
    figure.savefig(buffer := BytesIO(), format=path.suffix[1:].lower())
    write_new(path, buffer.getvalue())


def draw_markers(
    image: Array, grid: "MarkerGrid", result: "TrackingResult", frame_index: int, peaks_px: Array
) -> "Figure":
    """Plot marker displacements to scale on a BGR `image`, and each frame's largest, `peaks_px`."""
    figure, axes = _create_figure(peaks_px, frame_index, "Largest displacement, px")
    axes.imshow(image[..., ::-1])
    axes.set_autoscale_on(False)
    segments_px = np.stack([grid.centres_px, grid.centres_px + result.displacements_px])
    for mask, colour in ((result.detected, "white"), (~result.detected, "red")):
        axes.plot(*segments_px[:, mask].transpose(2, 0, 1), color=colour, linewidth=1)
        axes.plot(*segments_px[1, mask].T, ".", color=colour)
    axes.set_title(f"Frame {frame_index + 1}. White: measured. Red: interpolated.")
    axes.set(xlabel="x, px", ylabel="y, px")
    return figure


def draw_export(export: "TekscanExport") -> "Figure":
    """Plot the frame with the largest sum as a heat map, and the sum of each frame."""
    sums, units = export.compute_frame_sums(), export.units or "no unit"
    frame_index = int(sums.argmax())
    figure, axes = _create_figure(sums, frame_index, f"Sum of the cells ({units})")
    heat_map = axes.imshow(export.frames[frame_index], vmin=0, interpolation="nearest")
    figure.colorbar(heat_map).set_label(units, parse_math=False)
    axes.set(title=f"Frame {frame_index + 1}", xlabel="Column", ylabel="Row")
    # Tick every cell, since users read `patch.first_row` and `patch.first_col` from these axes.
    for axis, count in zip((axes.yaxis, axes.xaxis), export.frames.shape[1:], strict=True):
        axis.set_ticks(range(0, count, 1 if count <= 16 else 5 * (1 + count // 100)))
        axis.set_ticks(range(count), minor=True)
    return figure


def _create_figure(values: Array, frame_index: int, label: str) -> tuple["Figure", "Axes"]:
    """Return a figure and its empty left axes. The right axes plot two or more frames' `values`."""
    require_matplotlib()
    from matplotlib.figure import Figure

    column_count = min(len(values), 2)
    figure = Figure(figsize=(6.5 * column_count, 6), layout="constrained")
    if column_count == 2:
        axes = figure.add_subplot(1, 2, 2, xlabel="Frame")
        axes.set_ylabel(label, parse_math=False)
        axes.plot(np.arange(len(values)) + 1, values, marker="o", markevery=[frame_index])
        axes.set_ylim(bottom=min(values.min(), 0))
        axes.locator_params("x", integer=True)
    return figure, figure.add_subplot(1, column_count, 1)
