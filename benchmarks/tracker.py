"""Time the marker tracker against the Lucas-Kanade method that GelSight's demos use.

Usage: python benchmarks/tracker.py [VIDEO]. Without a video it uses the vendor's sample in
SEPARATION_SAMPLES, or else renders synthetic images.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from comparing import measure_cpu_ms_per_item

from separation.hardware.signals import Array
from separation.hardware.tactile.marker_grid import find_grid, to_grey
from separation.hardware.tactile.tracker import MarkerTracker
from separation.hardware.tactile.video import read_images
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres

ROUNDS = 9
Step = Callable[[Array], Array]


def create_tracker_step(first_image: Array) -> Step:
    tracker = MarkerTracker.from_rest_image(first_image)
    return lambda image: tracker.track_markers(image).displacements_px


def create_lucas_kanade_step(first_image: Array) -> Step:
    """Return the vendor's tracker, initialised only on fully visible markers (its best case)."""
    rest = find_grid(first_image).centres_px.astype(np.float32)
    previous, points = to_grey(first_image), rest
    criteria = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 10, 0.03)

    def step(image: Array) -> Array:
        nonlocal previous, points
        grey = to_grey(image)
        moved, ok, _ = cv2.calcOpticalFlowPyrLK(
            previous, grey, points, None, winSize=(15, 15), maxLevel=2, criteria=criteria
        )
        previous, points = grey, moved.astype(np.float32, copy=False) if ok.all() else points
        return points - rest

    return step


def render_images() -> list[Array]:
    rest, renderer = compute_grid_centres(7, 10, pitch_px=30), MarkerRenderer()
    weights = np.exp(-(((rest - rest.mean(axis=0)) / 80) ** 2).sum(axis=1, keepdims=True))
    amplitudes = np.sin(np.linspace(0, 4 * np.pi, 200))
    return [
        renderer.render(rest + weights * (18 * fraction, 9 * fraction)) for fraction in amplitudes
    ]


def load_images(path: Path | None = None) -> tuple[str, list[Array]]:
    if path is None and (samples := os.environ.get("SEPARATION_SAMPLES")):
        path = Path(samples) / "gelsight" / "mini_example.avi"
    return (path.name, list(read_images(path))) if path else ("synthetic", render_images())


def main() -> None:
    cv2.setNumThreads(1)
    name, images = load_images(*map(Path, sys.argv[1:2]))
    methods = {
        "tracker": partial(create_tracker_step, images[0]),
        "lucas_kanade": partial(create_lucas_kanade_step, images[0]),
    }
    medians, end_px = measure_cpu_ms_per_item(methods, images, ROUNDS), {}
    for key, create_step in methods.items():
        *_, moved_px = map(create_step(), images)
        end_px[key] = round(float(np.linalg.norm(moved_px, axis=1).max()), 2)
    result = {
        "video": name,
        "frames": len(images),
        "cpu_ms_per_frame": {key: round(value, 3) for key, value in medians.items()},
        "speedup": round(medians["lucas_kanade"] / medians["tracker"], 2),
        "largest_end_residual_px": end_px,
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
