"""Check that two re-grasp policies are evaluated on the same episodes."""

from separation.core.errors import ConfigError
from separation.policies.regrasp.compatibility import RegraspSettings
from separation.policies.runtime.policy_file import Policy


def check_comparable(first: Policy, second: Policy) -> None:
    """Raise `ConfigError` if the training scenes or grippers, which evaluation reuses, differ."""
    first_settings, second_settings = map(RegraspSettings.from_policy, (first, second))
    if first_settings.scene != second_settings.scene:
        raise ConfigError(
            f"{first.name} is evaluated in the scene {first_settings.scene}, and {second.name} in "
            f"{second_settings.scene}. Evaluate them separately."
        )
    first_n = first_settings.grip_constraints.count_force_n
    second_n = second_settings.grip_constraints.count_force_n
    if first_n != second_n:
        raise ConfigError(
            f"{first.name} and {second.name} are for different grippers (count_force_n is "
            f"{first_n} and {second_n}). Evaluate them separately."
        )
