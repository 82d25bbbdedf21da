"""Checks of a skin or gel: calibration age, zero offset, dead taxels and orientation."""

import datetime
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from separation.commissioning import orientation
from separation.commissioning.findings import Finding
from separation.commissioning.operator import Operator
from separation.commissioning.sampling import collect_signal
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import GEL_SHEAR, SKIN_TAXELS, Array, Signals
from separation.hardware.tactile.calibration import Calibration
from separation.hardware.tactile.layout import Orientation

SENSOR_SIGNALS = {"skin": SKIN_TAXELS, "gel": GEL_SHEAR}
MAX_AGE_DAYS = 30
MAX_REST_N = 0.06
"""Largest accepted reading of an unloaded taxel; twice the offset of the simulated skin."""
MAX_REST_M = 0.00008
"""Largest accepted marker displacement at rest. A real gel has up to 0.07 mm of hysteresis."""
STROKE_TIMEOUT_S = 20.0
RESPONSE_THRESHOLD_N = 0.15
_ORIENTATION_TESTS = {
    "skin": (
        orientation.compute_skin_moment,
        orientation.PRESS_THRESHOLD_N,
        orientation.SKIN_PROMPTS,
    ),
    "gel": (orientation.compute_mean_shear, orientation.DRAG_THRESHOLD_M, orientation.GEL_PROMPTS),
}
_DEAD_TAXEL_REMEDY = "Reseat the skin's connector, check skin.driver.patch, or replace the film."


def check_sensor(
    robot: RobotConfig, name: str, device: Any, signals: Signals, operator: Operator | None
) -> Iterator[Finding]:
    frames = signals[SENSOR_SIGNALS[name]]
    if isinstance(calibration := getattr(device, "calibration", None), Calibration):
        yield _check_age(name, calibration)
    if name == "skin":
        yield _check_skin_rest(frames)
        yield from _check_taxel_noise(frames)
    else:
        yield _check_gel_rest(frames)
    if operator is None:
        unchecked = "rotated skin or a dead taxel" if name == "skin" else "rotated gel"
        yield Finding("warning", name, f"Only a touch rules out a {unchecked}. Add --touch.")
        return
    if name == "skin":
        yield _check_stroke(device, frames.mean(axis=0), operator)
    yield _check_orientation(robot, name, device, operator)


def _check_age(name: str, calibration: Calibration) -> Finding:
    days = calibration.compute_age_days(datetime.date.today())
    if days > MAX_AGE_DAYS:
        message = f"Its calibration is stale: {days} days old. Run separation calibrate {name}."
        return Finding("warning", name, message)
    return Finding("ok", name, f"It was calibrated on {calibration.date}.")


def _check_skin_rest(frames: Array) -> Finding:
    rest_n = frames.mean(axis=0)
    if not (has_offset := abs(rest_n) > MAX_REST_N).any():
        return Finding("ok", "skin", f"At rest it reads up to {abs(rest_n).max():.3f} N.")
    return Finding(
        "problem",
        "skin",
        f"At rest, {_describe_taxels(has_offset)} up to {abs(rest_n).max():.2f} N from zero. "
        "The skin is loaded or swapped, or its calibration is stale. Clear it; then run "
        "separation calibrate skin, with --tare if it is the same film.",
    )


def _check_gel_rest(frames: Array) -> Finding:
    rest_m = np.linalg.norm(frames.mean(axis=0), axis=-1).max()
    message = f"At rest its markers are up to {1000 * rest_m:.3f} mm from calibration."
    if rest_m <= MAX_REST_M:
        return Finding("ok", "gel", message)
    return Finding(
        "problem",
        "gel",
        f"{message} The gel is loaded, swapped or its calibration is stale. Clear it; then run "
        "separation calibrate gel --tare.",
    )


def _check_taxel_noise(frames: Array) -> Iterator[Finding]:
    """Detect dead taxels without a touch: they are constant while the others show noise."""
    changes = np.count_nonzero(np.diff(frames, axis=0), axis=0)
    if (changes == 0).any() and np.median(changes) >= max(15, len(frames) / 2):
        message = f"{_describe_taxels(changes == 0)} constant despite noise, so probably dead."
        yield Finding("problem", "skin", f"{message[0].upper()}{message[1:]} {_DEAD_TAXEL_REMEDY}")


def _check_stroke(skin: Any, rest_n: Array, operator: Operator) -> Finding:
    operator.show_message(
        "Stroke the whole skin firmly with a fingertip, and continue until told to release it."
    )
    responded = np.zeros(rest_n.shape, bool)
    start_s = time.monotonic()
    deadline_s = start_s + orientation.TOUCH_TIMEOUT_S
    while not responded.all() and time.monotonic() < deadline_s:
        responded |= _measure_mean(skin, SKIN_TAXELS) - rest_n > RESPONSE_THRESHOLD_N
        if responded.any():
            deadline_s = min(deadline_s, time.monotonic() + STROKE_TIMEOUT_S)
    operator.show_message("Release the sensor.")
    deadline_s = time.monotonic() + orientation.TOUCH_TIMEOUT_S
    while (
        _measure_mean(skin, SKIN_TAXELS) - rest_n
    ).max() > RESPONSE_THRESHOLD_N and time.monotonic() < deadline_s:
        pass
    if responded.all():
        return Finding("ok", "skin", "Every taxel responds to a touch.")
    if not responded.any():
        return Finding(
            "problem",
            "skin",
            "No taxel responded, so it may be swapped with another skin. Check the port and "
            "skin.driver.patch.",
        )
    return Finding(
        "problem",
        "skin",
        f"Under a touch, {_describe_taxels(~responded)} dead. {_DEAD_TAXEL_REMEDY}",
    )


def _check_orientation(robot: RobotConfig, name: str, device: Any, operator: Operator) -> Finding:
    compute_direction, threshold, prompts = _ORIENTATION_TESTS[name]
    if name == "gel" and robot.arm:
        operator.show_message(
            f"The bar's head lies towards {robot.arm.bar.axis} in the base's x and y."
        )
    mounting = orientation.find_orientation(
        lambda: compute_direction(_measure_mean(device, SENSOR_SIGNALS[name])),
        threshold,
        prompts,
        Orientation(),
        operator,
    )
    if mounting == Orientation():
        return Finding("ok", name, "Its orientation is correct.")
    deviations = [f"rotated by {90 * mounting.quarter_turns}°"] * bool(mounting.quarter_turns)
    deviations += ["mirrored"] * mounting.mirror
    remedy = (
        f"Run separation calibrate {name}"
        if hasattr(device, "read_raw")
        else "Correct the orientation in its driver"
    )
    return Finding("problem", name, f"The {name} reads {' and '.join(deviations)}. {remedy}.")


def _measure_mean(device: Any, signal: str) -> Array:
    return collect_signal(device, signal, orientation.SAMPLE_WINDOW_S).mean(axis=0)


def _describe_taxels(mask: Array) -> str:
    """Return a sentence's subject and verb for the taxels in `mask`, such as "5 taxels are"."""
    labels = [f"(row {row}, column {col})" for row, col in np.argwhere(mask)]
    if len(labels) > 4:
        return f"{len(labels)} taxels are"
    return f"taxel {labels[0]} is" if len(labels) == 1 else f"taxels {', '.join(labels)} are"
