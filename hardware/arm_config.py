"""The `arm` section of a robot file: the keys that do not depend on the task."""

from typing import Any

from separation.core.config import Config
from separation.hardware.safety import ArmLimits

UR_JOINT_NAMES = (
    "shoulder_pan_joint",
    "shoulder_lift_joint",
    "elbow_joint",
    "wrist_1_joint",
    "wrist_2_joint",
    "wrist_3_joint",
)


class ArmConfig(Config):
    """A Cartesian-controlled arm. `limits` and all positions are expressed in `base_frame`."""

    joint_names: tuple[str, ...] = UR_JOINT_NAMES
    base_frame: str = "base"
    limits: ArmLimits
    driver: dict[str, Any] | None = None
