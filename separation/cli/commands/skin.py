"""`separation skin`: summarise a Tekscan export."""

from json import dumps
from pathlib import Path

import numpy as np
import tyro

from separation.cli.output import print_message
from separation.core.files import find_unused_path
from separation.hardware.tactile import has_matplotlib
from separation.hardware.tactile.tekscan_export import TekscanExport, read_export


def summarise_export(
    file: tyro.conf.Positional[Path], json: bool = False, picture: Path | None = None
) -> None:
    """Summarise an ASCII export of Tekscan's software.

    Args:
        file: An .asf or .csv export, with or without its header.
        json: Print one JSON object, and save an image only with --picture.
        picture: A new .png or .jpg file for the frame with the highest load. By default
            NAME-skin.png in the working directory.
    """
    export = read_export(file)
    if not export.is_complete:
        print_message(f"{file} lacks the closing @@, so it may be truncated.")
    if picture is None and not json and has_matplotlib():
        picture = find_unused_path(f"{file.stem}-skin", ".png")
    if picture:
        from separation.hardware.tactile.plots import draw_export, save_image

        save_image(picture, draw_export(export))
    frames, rows, cols = export.frames.shape
    result = {
        "frames": frames,
        "rows": rows,
        "cols": cols,
        "cells": int(np.isfinite(export.frames[0]).sum()),
        "units": export.units,
        "seconds_per_frame": export.seconds_per_frame,
        "newtons_per_unit": export.get_newtons_per_unit(),
        "frame_sums": export.compute_frame_sums().round(9).tolist(),
        "picture": picture and str(picture),
    }
    if json:
        print(dumps(result))
        return
    period = f", {export.seconds_per_frame:g} s each" if export.seconds_per_frame else ""
    print(f"Cells    {result['cells']} in {rows} rows x {cols} columns")
    print(f"Frames   {frames}{period}")
    print(f"Sums     {_format_sums(export)}")
    print(f"Picture  {picture or 'none, since matplotlib is not installed'}")


def _format_sums(export: TekscanExport) -> str:
    low, high = export.compute_frame_sums().min(), export.compute_frame_sums().max()
    text = f"{low:g}" if low == high else f"{low:g} to {high:g}"
    text += f" {export.units or '(the file states no unit)'}"
    if scale_n := export.get_newtons_per_unit():
        text += f", up to {high * scale_n:.4g} N"
    return text
