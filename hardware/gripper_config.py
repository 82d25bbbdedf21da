"""The `gripper` section of a robot file."""

from typing import Any, Self

from pydantic import model_validator

from separation.core.config import Config, Positive
from separation.hardware.safety import GripperLimits


class GripperConfig(Config):
    """A position-controlled parallel gripper with compliant pads."""

    joint_name: str = "gripper_opening"
    limits: GripperLimits
    stiffness_n_m: Positive
    """Normal force on each pad per metre of closure past first contact."""
    count_m: Positive | None = None
    """Resolution of the opening (one position count); None if the opening is continuous."""
    clearance_m: Positive = 0.006
    """Opening beyond first contact that is required before the arm moves along the object."""
    driver: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _validate_clearance(self) -> Self:
        if self.clear_opening_m > self.limits.max_opening_m:
            raise ValueError("contact_opening_m plus clearance_m exceeds max_opening_m")
        return self

    @property
    def clear_opening_m(self) -> float:
        """The opening at which the pads clear the object by `clearance_m`."""
        return self.limits.contact_opening_m + self.clearance_m

    @property
    def count_force_n(self) -> float | None:
        """The change in pad force per position count; None if the opening is continuous."""
        return self.count_m and self.count_m * self.stiffness_n_m
