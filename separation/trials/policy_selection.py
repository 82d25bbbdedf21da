"""Selection of a run's task, robot config and policy from the options that are given."""

from pathlib import Path

from separation.core.config import expand_user_path
from separation.core.errors import ConfigError, PolicyError
from separation.hardware.robot_config import RobotConfig, load_robot
from separation.policies.runtime.policy_file import Policy, find_policy
from separation.registry import DEFAULT_TASK, find_task
from separation.trials.options import RealOptions, RunOptions
from separation.trials.record import Source


def get_source(options: RunOptions) -> Source:
    if not isinstance(options, RealOptions):
        return "simulation"
    return "dry run" if options.dry_run else "emulation" if options.emulate else "hardware"


def resolve_robot_and_policy(options: RunOptions) -> tuple[Path | None, RobotConfig, Policy]:
    """Return the robot file's path, the robot config and the policy.

    Whichever of `--task`, `--robot` and `--policy` is missing is derived from the others. The
    path is None if the config differs from the file, such as by embedded models and meshes.
    """
    real = isinstance(options, RealOptions)
    requested_task = find_task(options.task.lower()) if options.task else None
    if options.robot is None:
        policy = Policy(
            options.policy or (requested_task or find_task(DEFAULT_TASK)).get_default_policy(real)
        )
        task = requested_task or find_task(policy.meta.task)
        policy_name = Path(task.get_default_policy(real)).stem if real else policy.name
        path = task.default_robot_file.parent / f"{policy_name}.yaml"
        if not path.exists() or (file_robot := load_robot(path)).task != task.name:
            file_robot = load_robot(path := task.default_robot_file)
        trained_robot = task.get_trained_robot(policy) if policy.meta.task == task.name else None
        robot = trained_robot or file_robot
    else:
        file_robot = load_robot(path := expand_user_path(options.robot))
        task = find_task(file_robot.task)
        if requested_task and requested_task != task:
            raise ConfigError(
                f"{path} is for the task {task.name}, not {requested_task.name}. Leave out --task."
            )
        policy = load_policy_for_robot(file_robot, path.parent, options.policy, real)
        robot = task.embed_files(file_robot)
    return path if robot == file_robot else None, robot, policy


def load_policy_for_robot(
    robot: RobotConfig, robot_directory: Path, name_or_path: str | None, real: bool
) -> Policy:
    """Load `name_or_path`, else `robot.policy` from `robot_directory`, else the task's default."""
    default_policy = robot.policy or find_task(robot.task).get_default_policy(real)
    return Policy(name_or_path or find_policy(default_policy, robot_directory))


def reject_ground_truth_policy(policy: Policy) -> None:
    if policy.meta.needs_truth:
        raise PolicyError(
            f"The policy {policy.name} reads ground truth, which no robot has. Run it with "
            "`separation sim`, or choose one of `separation policies` that reads sensors."
        )
