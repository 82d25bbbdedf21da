"""The settings in a re-grasp policy file, and their compatibility with a robot file."""

from typing import Self

from pydantic import Field

from separation.core.config import Config
from separation.core.errors import ConfigError, PolicyError
from separation.hardware import lift
from separation.hardware.gripper_config import GripperConfig
from separation.hardware.regrasp_config import get_regrasp_sections
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array
from separation.policies.runtime.policy_file import Policy

STABLE, CENTRE_OF_MASS, WEIGHT = "stable", "centre_of_mass_m", "weight_n"
"""Policy outputs, each (1,): probability of stability, position along the bar, total weight."""


class RegraspSettings(Config):
    scene: str
    """The scene in which the policy was trained."""
    grip_constraints: lift.GripConstraints = Field(alias="law")
    stable_above: float = Field(gt=0, lt=1)
    """The policy stops re-grasping once its predicted probability of stability exceeds this."""

    @classmethod
    def from_policy(cls, policy: Policy) -> Self:
        return cls.parse(policy.meta.settings, f"The settings in the policy {policy.name}")

    def should_stop(self, stable_probabilities: Array) -> Array:
        """Return whether to stop, for predicted probabilities of stability (batch, 1)."""
        return stable_probabilities[:, 0] > self.stable_above


def compute_closure_m(
    constraints: lift.GripConstraints, gripper: GripperConfig, force_n: float
) -> float:
    """Return the finger travel past first contact that gives `force_n`, within `constraints`."""
    if constraints.count_force_n and gripper.count_m:
        return round(force_n / constraints.count_force_n) * gripper.count_m
    return force_n / gripper.stiffness_n_m


def check_robot_compatibility(policy: Policy, robot: RobotConfig) -> None:
    """Raise an error if `robot` cannot reproduce the grip and the lift of training."""
    arm, gripper, gel = get_regrasp_sections(robot)
    constraints = RegraspSettings.from_policy(policy).grip_constraints
    min_force_n, max_force_n = constraints.force_range_n
    if count_n := gripper.count_force_n:
        if not constraints.count_force_n:
            raise PolicyError(
                f"The policy {policy.name} commands continuous forces from {min_force_n:g} to "
                f"{max_force_n:g} N, but this gripper moves in counts of {count_n:.2g} N. "
                "Use the policy regrasp-2f85."
            )
        if abs(count_n / constraints.count_force_n - 1) > constraints.force_tolerance + 1e-9:
            raise PolicyError(
                f"The policy {policy.name} expects {constraints.count_force_n:.2g} N per "
                f"position count, but this gripper gives {count_n:.2g} N. Train a policy with "
                "`separation train regrasp-2f85 --robot FILE`."
            )
    closure_m = compute_closure_m(constraints, gripper, max_force_n)
    if closure_m > gripper.limits.max_closure_m + 1e-9:
        raise PolicyError(
            f"The policy {policy.name} grips with up to {max_force_n:.2g} N, which needs a closure "
            f"of {closure_m:.3g} m, but gripper.limits.max_closure_m is "
            f"{gripper.limits.max_closure_m:g}. Use the robot file that it was trained for."
        )
    shape = (lift.SAMPLES, gel.rows, gel.cols, 2)
    if (policy_shape := policy.meta.inputs.get(lift.SHEAR_SAMPLES)) != shape:
        raise PolicyError(
            f"The policy {policy.name} expects {lift.SHEAR_SAMPLES} with shape {policy_shape}, "
            f"but the robot file gives {shape}. Correct gel.rows and gel.cols."
        )
    for key, minimum in (
        ("max_speed_m_s", lift.PEAK_SPEED_M_S),
        ("max_acceleration_m_s2", lift.PEAK_ACCELERATION_M_S2),
    ):
        if getattr(arm.limits, key) < minimum:
            raise ConfigError(
                f"arm.limits.{key} is {getattr(arm.limits, key):g}, too low for the lift "
                f"trajectory. Raise it to {minimum + 0.0005:.3f} or more."
            )
