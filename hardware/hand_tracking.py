"""Detection of a hand that does not follow its targets.

A grip is a lasting difference between target and position, so that difference alone is no fault.
"""

from collections.abc import Sequence

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware.safety import HandLimits
from separation.hardware.signals import Array

WINDOW_S = 0.5
"""Timeout for a mismatch between reported and applied target; also the averaging window."""
STATIONARY_FRACTION = 0.3
"""A joint is stationary if its mean position spans under this fraction of `max_deflection_rad`."""
TARGET_SPAN_FRACTION = 1.4
"""Target travel, in `max_deflection_rad`, that must move a joint.

Releasing a grip needs up to 1, and a joint may then move by STATIONARY_FRACTION unnoticed.
"""
_REMEDY = (
    "Check that nothing jams it, that its controller is active, that hand.limits lies within the "
    "controller's joint limits, and that hand.limits.stiffness_nm_rad is correct."
)


class HandTrackingMonitor:
    """Detects tracking faults from one arming to the next stop. Arrays are (joints,), in rad."""

    def __init__(self, joint_names: Sequence[str], limits: HandLimits) -> None:
        self._joint_names, self._limits = joint_names, limits
        self._error_since_s: float | None = None
        self._window_start_s = 0.0
        self._window: list[tuple[Array, Array]] = []
        self._bounds_rad: tuple[Array, Array] | None = None
        """Minimum and maximum window mean of (position, target) since a joint last moved."""

    def check_controller_target(self, reported: Array, applied: Array, now_s: float) -> None:
        """Raise DeviceError if the controller has held another target for over WINDOW_S."""
        error_rad = np.abs(reported - applied)
        if error_rad.max() <= max(
            self._limits.max_deflection_rad / 2, 2 * self._limits.max_step_rad
        ):
            self._error_since_s = None
        elif self._error_since_s is None:
            self._error_since_s = now_s
        elif now_s - self._error_since_s > WINDOW_S:
            raise self._create_error(error_rad, "is held {:.2f} rad from the applied target")

    def check_motion(self, position: Array, applied: Array, now_s: float) -> None:
        """Raise DeviceError if no joint moved while a target moved further than a grip allows.

        This covers drivers that can only report the last target sent.
        """
        if not self._window:
            self._window_start_s = now_s
        self._window.append((np.array(position), applied))
        if now_s - self._window_start_s < WINDOW_S:
            return
        means_rad, self._window = np.mean(self._window, axis=0), []
        lower_rad, upper_rad = self._bounds_rad or (means_rad, means_rad)
        self._bounds_rad = np.minimum(lower_rad, means_rad), np.maximum(upper_rad, means_rad)
        position_span_rad, target_span_rad = self._bounds_rad[1] - self._bounds_rad[0]
        if position_span_rad.max() > STATIONARY_FRACTION * self._limits.max_deflection_rad:
            self._bounds_rad = means_rad, means_rad
        elif target_span_rad.max() > TARGET_SPAN_FRACTION * self._limits.max_deflection_rad:
            raise self._create_error(
                target_span_rad, "stood still while its target moved {:.2f} rad"
            )

    def _create_error(self, values_rad: Array, template: str) -> DeviceError:
        """Return an error for the joint with the largest value, formatted with `template`."""
        name, detail = (
            self._joint_names[int(values_rad.argmax())],
            template.format(values_rad.max()),
        )
        return DeviceError(f"The hand does not follow its targets: {name} {detail}. {_REMEDY}")
