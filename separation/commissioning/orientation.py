"""Estimation of a tactile sensor's mounting orientation from two touches in known directions."""

import time
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from separation.commissioning.operator import Operator
from separation.hardware.signals import Array
from separation.hardware.tactile.calibration import CalibrationError
from separation.hardware.tactile.layout import Orientation

TOUCH_TIMEOUT_S = 60.0
SAMPLE_WINDOW_S = 0.1
"""Duration over which sensor frames are averaged for one measurement."""
SKIN_PROMPTS = (
    "Face the skin with its fingertip pointing up, and press the middle of its right edge.",
    "Press the middle of its lower edge, the one towards the knuckle.",
)
GEL_PROMPTS = (
    "Put a finger on the gel, and drag it along the bar towards the bar's head.",
    "Drag the gel down, towards the table.",
)
"""Prompts for two touches: towards increasing column index, then row index, as for the skin."""
PRESS_THRESHOLD_N, PRESS_THRESHOLD_COUNTS = 0.4, 35.0
DRAG_THRESHOLD_M = 0.0001


def compute_skin_moment(values: Array) -> Array:
    """Return the first moment (right, down) of taxel `values`, with the edges at -1 and 1."""
    rows, cols = (np.linspace(-1, 1, side) for side in values.shape)
    return np.array([values.sum(axis=0) @ cols, values.sum(axis=1) @ rows])


def compute_mean_shear(values: Array) -> Array:
    """Return the mean (right, down) of a shear field (rows, cols, 2)."""
    return values.mean(axis=(0, 1))


def find_orientation(
    measure_direction: Callable[[], Array],
    threshold: float,
    prompts: Sequence[str],
    assumed: Orientation,
    operator: Operator,
) -> Orientation:
    """Prompt for a rightward and a downward touch, and return the sensor's orientation.

    `measure_direction` returns a (right, down) vector, read with the orientation `assumed`. A touch
    is detected when that vector differs from its baseline by more than `threshold`.
    """
    baseline, directions = measure_direction(), []

    def wait_for_touch(is_pressed: bool) -> Array:
        deadline_s, match_count = time.monotonic() + TOUCH_TIMEOUT_S, 0
        # Require two consecutive matches, since the first window may include the touch's onset.
        while match_count < 2:
            change = measure_direction() - baseline
            length = np.hypot(*change)
            match_count = (
                match_count + 1
                if (length > threshold if is_pressed else length < threshold / 2)
                else 0
            )
            if time.monotonic() > deadline_s:
                raise CalibrationError(
                    "No touch was detected. Press more firmly, and check that the robot file "
                    "names this sensor and, for a skin, the right patch."
                    if is_pressed
                    else "The sensor is still loaded. Take everything off it, and try again."
                )
        return change

    for prompt in prompts:
        operator.show_message(prompt)
        directions.append(wait_for_touch(True))
        operator.show_message("Release the sensor.")
        wait_for_touch(False)
    return solve_orientation(np.array(directions), assumed)


def solve_orientation(directions: Array, assumed: Orientation) -> Orientation:
    """Return the orientation that maps `directions` (2, 2) to rightward and downward.

    Its rows are the vectors measured for those two touches, with the orientation `assumed`.
    """
    native_directions = (
        directions
        / np.linalg.norm(directions, axis=1, keepdims=True)
        @ assumed.get_vector_transform().T
    )
    for turns, mirror in product(range(4), (False, True)):
        orientation = Orientation.model_validate({"quarter_turns": turns, "mirror": mirror})
        if (native_directions @ orientation.get_vector_transform()).diagonal().min() > np.cos(
            np.radians(35)
        ):
            return orientation
    raise CalibrationError(
        "The two touches were not at right angles along the sensor's sides. Try again."
    )
