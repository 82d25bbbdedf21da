"""Interpolation of the policy's position targets to the servo rate of a UR controller."""

import math
from collections import deque

INTERPOLATION_TICKS = 1.25
"""Ticks taken to reach a target. Above 1, so that a slightly late target does not stop the arm."""


class SetpointInterpolator:
    """Moves a setpoint linearly towards the latest target, at constant orientation.

    A pose is [x, y, z] in m followed by a rotation vector in rad.
    """

    def __init__(
        self, pose: list[float], *, tick_s: float, max_speed_m_s: float, history_length: int
    ) -> None:
        """Start at rest at `pose`, and keep the last `history_length` setpoints."""
        self._goal_m, self._rotation_rad = pose[:3], pose[3:]
        self._setpoints_m = deque([self._goal_m], maxlen=history_length)
        self._duration_s = INTERPOLATION_TICKS * tick_s
        self._speed_m_s, self._max_speed_m_s = 0.0, max_speed_m_s

    def set_goal(self, goal_m: list[float]) -> None:
        """Set the position [x, y, z] to reach in INTERPOLATION_TICKS, within the speed limit."""
        speed_m_s = math.dist(self._setpoints_m[-1], goal_m) / self._duration_s
        self._goal_m, self._speed_m_s = goal_m, min(speed_m_s, self._max_speed_m_s)

    def step(self, dt_s: float) -> list[float]:
        """Advance the setpoint by `dt_s` and return it as a pose."""
        previous_m = self._setpoints_m[-1]
        distance_m, step_m = math.dist(previous_m, self._goal_m), self._speed_m_s * dt_s
        fraction = step_m / distance_m if step_m < distance_m else 1.0
        setpoint_m = [
            start + fraction * (goal - start)
            for start, goal in zip(previous_m, self._goal_m, strict=True)
        ]
        self._setpoints_m.append(setpoint_m)
        return setpoint_m + self._rotation_rad

    def compute_tracking_error_m(self, position_m: list[float]) -> float:
        """Return the distance from `position_m` to the bounding box of the kept setpoints.

        An arm that follows with a delay shorter than the history has zero error at any speed.
        """
        axes_m = zip(*self._setpoints_m, strict=True)
        nearest_m = [
            min(max(coordinate, min(axis)), max(axis))
            for coordinate, axis in zip(position_m, axes_m, strict=True)
        ]
        return math.dist(position_m, nearest_m)
