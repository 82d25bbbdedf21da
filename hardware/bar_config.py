"""The `arm.bar` key of a robot file: the pose of the object that the arm lifts."""

import math
from typing import Self

import numpy as np
from pydantic import model_validator

from separation.core.config import Config, Point, Positive
from separation.hardware.arm_config import ArmConfig
from separation.hardware.lift import LIFT_M
from separation.hardware.signals import Array


class BarConfig(Config):
    """Pose of the bar or box on the table, in the arm's base frame (z up)."""

    centre_m: Point
    """Tool position (x, y, z) at which the pads are centred on the bar, at gripping height."""
    axis: tuple[float, float]
    """Unit vector (x, y) along the bar, in the direction of increasing gel column index."""
    reach_m: Positive
    """Maximum distance of a grasp from `centre_m` along `axis`."""
    tool_yaw_deg: float = 0.0
    """Angle about z from `axis` to the tool's x axis when the pads are parallel to the bar."""
    scene: str = "bar"
    """Name of the simulated object. Not used on hardware."""

    @model_validator(mode="after")
    def _validate_axis(self) -> Self:
        if not math.isclose(math.hypot(*self.axis), 1, abs_tol=0.01):
            raise ValueError("axis must have a length of 1")
        return self

    @property
    def direction(self) -> Array:
        """`axis` as a unit vector of shape (3,)."""
        return np.array([*self.axis, 0.0]) / math.hypot(*self.axis)

    def compute_tool_position_m(self, location_m: float, height_m: float = 0.0) -> Array:
        """Return the tool position (3,) at `location_m` along the bar and `height_m` above it."""
        return self.centre_m + location_m * self.direction + (0.0, 0.0, height_m)


class ArmWithBarConfig(ArmConfig):
    """The `arm` section with the pose of the bar that the arm lifts."""

    bar: BarConfig

    @model_validator(mode="after")
    def _validate_bar_in_workspace(self) -> Self:
        for location_m in (-self.bar.reach_m, self.bar.reach_m):
            for height_m in (0.0, LIFT_M):
                point_m = self.bar.compute_tool_position_m(location_m, height_m)
                if (point_m < self.limits.lower_m).any() or (point_m > self.limits.upper_m).any():
                    raise ValueError(
                        f"bar needs the tool at {point_m.round(4).tolist()}, "
                        "outside limits.lower_m to limits.upper_m"
                    )
        return self
