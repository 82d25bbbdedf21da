"""`separation track`: run the marker tracker on a video or image."""

import time
from itertools import chain
from json import dumps
from pathlib import Path

import numpy as np
import tyro
from tqdm import tqdm

from separation.core.errors import ConfigError, DeviceError
from separation.core.files import find_unused_path
from separation.hardware.tactile import require_opencv


def track_markers(
    file: tyro.conf.Positional[Path], json: bool = False, picture: Path | None = None
) -> None:
    """Track a gel's markers through a video, or find them in an image.

    Args:
        file: A video that starts with the gel at rest, or one image.
        json: Print one JSON object, and save an image only with --picture.
        picture: A new .png or .jpg file for the frame with the largest displacement. By default
            NAME-markers.png in the working directory.
    """
    require_opencv()
    from separation.hardware.tactile import plots, video
    from separation.hardware.tactile.tracker import MarkerTracker

    frames = video.read_images(file)
    rest_frame = next(frames)
    try:
        tracker = MarkerTracker.from_rest_image(rest_frame)
    except DeviceError as error:
        raise ConfigError(f"{file}: {error}") from None
    largest_px: list[float] = []
    visible_counts, cpu_time_s, peak_px = [], 0.0, -1.0
    progress = tqdm(chain([rest_frame], frames), unit=" frames", delay=1, leave=False, disable=None)
    for index, frame in enumerate(progress):
        start_s = time.thread_time()
        tracked = tracker.track_markers(frame)
        cpu_time_s += time.thread_time() - start_s
        lengths_px = np.linalg.norm(tracked.displacements_px, axis=1)
        largest_px.append(float(lengths_px.max()))
        visible_counts.append(int(tracked.detected.sum()))
        if largest_px[-1] > peak_px:
            peak_px, peak = largest_px[-1], (frame, tracker.grid, tracked, index)

    if picture is None and not json:
        picture = find_unused_path(f"{file.stem}-markers", ".png")
    if picture:
        plots.save_image(picture, plots.draw_markers(*peak, np.array(largest_px)))
    rows, cols = tracker.grid.shape
    result = {
        "frames": len(visible_counts),
        "rows": rows,
        "cols": cols,
        "markers": len(tracked.detected),
        "ms_per_frame": round(1e3 * cpu_time_s / len(visible_counts), 4),
        "pitch_px": round(tracker.grid.pitch_px, 2),
        "fewest_seen": min(visible_counts),
        "seen_at_end": visible_counts[-1],
        "largest_displacement_px": round(peak_px, 2),
        "end_displacement_px": round(largest_px[-1], 2),
        "picture": picture and str(picture),
    }
    print(dumps(result) if json else _SUMMARY_TEMPLATE.format(**result))


_SUMMARY_TEMPLATE = """\
Markers       {markers} in {rows} rows x {cols} columns, {pitch_px} px apart
Frames        {frames}, {ms_per_frame:.2f} ms each
Seen          {fewest_seen} at the fewest, {seen_at_end} in the last frame
Displacement  up to {largest_displacement_px} px; up to {end_displacement_px} px in the last frame
Picture       {picture}"""
