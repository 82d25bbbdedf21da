"""Skin calibration from ADC counts to newtons: file format and least-squares fit."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from separation.core.config import Positive
from separation.core.errors import ConfigError
from separation.hardware.signals import Array
from separation.hardware.tactile.calibration import Calibration, CalibrationError
from separation.hardware.tactile.layout import Patch

FULL_COUNTS = 255
"""Saturation value. FlexiTac and Tekscan both send one byte per cell."""
MIN_REST_FRAMES = 10
MAX_REST_STD_COUNTS = 6.0
MAX_REST_COUNTS = 100
"""Largest accepted reading of an unloaded taxel. A FlexiTac reads 10 to 40."""
MIN_PRESS_COUNTS = 10.0
MAX_FIT_ERROR = 0.25
"""Largest accepted relative error of the fitted total force, for any calibration load."""


class SkinCalibration(Calibration):
    """Per-taxel offsets and gains, indexed as published (after `patch` is applied)."""

    kind: Literal["skin"] = "skin"
    patch: Patch
    zero_counts: list[list[float]]
    counts_per_n: list[list[Positive]]

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        tables = (self.zero_counts, self.counts_per_n)
        if len(tables[0]) != len(tables[1]) or len({len(r) for t in tables for r in t}) != 1:
            raise ValueError("zero_counts and counts_per_n are not two tables of one shape")
        return self

    @classmethod
    def load_for_patch(
        cls, path: Path, identity: str, patch: Patch, shape: tuple[int, ...]
    ) -> Self:
        calibration = cls.load_for_sensor(path, identity)
        if calibration.patch != patch or np.shape(calibration.zero_counts) != shape:
            raise ConfigError(
                f"{path} was made for {np.shape(calibration.zero_counts)} taxels with "
                f"{calibration.patch}, but the robot file has {shape} with {patch}. "
                "Restore skin.driver.patch, or run separation calibrate."
            )
        return calibration

    def to_newtons(self, counts: Array) -> Array:
        """Convert counts (rows, cols) to N. Negative noise is kept, since clipping biases sums."""
        return (counts - np.array(self.zero_counts)) / np.array(self.counts_per_n)

    def with_tare(self, rest_counts: Array) -> Self:
        """Return a copy with `zero_counts` fitted to `rest_counts`, and the same gains and date."""
        return self.model_copy(update={"zero_counts": fit_zero(rest_counts).tolist()})


def fit_zero(rest_counts: Array) -> Array:
    """Return per-taxel offsets (rows, cols) in counts from unloaded frames (n, rows, cols)."""
    if len(rest_counts) < MIN_REST_FRAMES:
        raise CalibrationError(
            f"Taring needs {MIN_REST_FRAMES} frames and got {len(rest_counts)}. Record for longer."
        )
    zero, std_counts = rest_counts.mean(axis=0), rest_counts.std(axis=0)
    if std_counts.max() > MAX_REST_STD_COUNTS:
        raise CalibrationError(
            f"Taxel {_format_argmax(std_counts)} varied by {std_counts.max():.0f} counts at rest. "
            "Leave the skin untouched, check its connector, and tare again."
        )
    if zero.max() > MAX_REST_COUNTS:
        raise CalibrationError(
            f"Taxel {_format_argmax(zero)} reads {zero.max():.0f} counts at rest, so it is "
            "loaded or shorted. Take everything off the skin, and tare again."
        )
    return zero.round(3)


def fit_skin(
    rest_counts: Array,
    presses: Sequence[tuple[Array, float]],
    *,
    sensor: str,
    patch: Patch,
    date: datetime.date,
) -> SkinCalibration:
    """Fit per-taxel gains so that the taxel forces sum to each known load.

    Each element of `presses` is (frames (n, rows, cols) in counts, force in N). One press gives a
    common gain. Individual gains deviate from it only as far as the presses determine them.
    """
    zero = fit_zero(rest_counts)
    if not presses:
        raise CalibrationError("There is no press to fit. Put a known weight on the skin.")
    responses = np.array(
        [_compute_response_counts(frames, zero, force_n) for frames, force_n in presses]
    )
    per_n = responses / np.array([force_n for _, force_n in presses])[:, None]
    # Solve normalised @ factors = 1, with ridge regularisation towards the common gain (factor 1).
    common_gain = per_n.sum(axis=1).mean()
    normalised, regulariser = per_n / common_gain, 0.05 * np.eye(zero.size)
    target = np.concatenate([np.ones(len(normalised)), regulariser.diagonal()])
    factors = np.linalg.lstsq(np.vstack([normalised, regulariser]), target, rcond=None)[0]
    errors = abs(normalised @ factors - 1)
    if errors.max() > MAX_FIT_ERROR or not 1 / 3 < factors.min() <= factors.max() < 3:
        raise CalibrationError(
            f"The presses disagree: they give {per_n.sum(axis=1).min():.0f} to "
            f"{per_n.sum(axis=1).max():.0f} counts per newton. Check each weight, "
            "let it rest on the taxels alone, and calibrate again."
        )
    return SkinCalibration(
        version=1,
        sensor=sensor,
        date=date,
        patch=patch,
        zero_counts=zero.tolist(),
        counts_per_n=(common_gain / factors).reshape(zero.shape).round(3).tolist(),
    )


def _compute_response_counts(frames: Array, zero: Array, force_n: float) -> Array:
    """Return the mean counts above `zero`, flattened. Rejects a saturated or too weak response."""
    if not 0 < force_n < np.inf:
        raise CalibrationError(f"A press has a force of {force_n} N. Give one above 0.")
    if frames.max() >= FULL_COUNTS:
        raise CalibrationError(
            f"{force_n:g} N saturates taxel {_format_argmax(frames.max(axis=0))}. "
            "Use a lighter weight."
        )
    response = frames.mean(axis=0) - zero
    if min(response.max(), response.sum()) < MIN_PRESS_COUNTS:
        raise CalibrationError(
            f"The skin barely responds to {force_n:g} N. Use a heavier weight, and check that "
            "skin.driver.patch names the cells under it."
        )
    return response.ravel()


def _format_argmax(table: Array) -> str:
    row, col = np.unravel_index(table.argmax(), table.shape)
    return f"(row {row}, column {col})"
