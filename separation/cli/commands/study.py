"""`separation study TASK`: reproduce the tables and figures of a task's paper."""

from json import dumps
from pathlib import Path

import tyro

from separation.cli.commands.evaluate import MAX_EPISODES
from separation.cli.commands.train import TRAINING_LIBRARIES
from separation.cli.output import print_table
from separation.core.errors import ConfigError, PolicyError
from separation.core.files import translate_write_errors
from separation.registry import TaskPluginError, find_task

MAX_STEPS = 1_000_000_000
STUDY_LIBRARIES = (*TRAINING_LIBRARIES, "matplotlib")


def run_study(
    task: tyro.conf.Positional[str],
    out: Path | None = None,
    policy: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    steps: int | None = None,
    json: bool = False,
) -> None:
    """Train a paper's method in this simulator, and compare it with published results and a policy.

    Repeat the command to resume an interrupted study from its checkpoints.

    Args:
        task: The task whose paper to reproduce.
        out: Output directory for checkpoints, tables and figures; default runs/study-TASK.
        policy: Bundled policy name or .onnx file to compare. The default is the task's policy.
        episodes: Evaluation episodes per table cell. The default depends on the task.
        seed: Seed of the evaluation episodes.
        steps: Environment steps of each training run. The default depends on the task, which may
            also evaluate bundled baseline policies without training.
        json: Print the result as one JSON object.
    """
    from separation.policies.runtime.policy_file import Policy

    task_spec = find_task(task)
    for option, value, minimum, maximum in (
        ("episodes", episodes, 1, MAX_EPISODES),
        ("steps", steps, 1, MAX_STEPS),
        ("seed", seed, 0, MAX_EPISODES),
    ):
        if value is not None and not minimum <= value <= maximum:
            raise ConfigError(f"--{option} is {value}. Give {minimum} to {maximum}.")
    compared_policy = Policy(policy or task_spec.default_policy)
    if compared_policy.meta.task != task:
        raise PolicyError(
            f"{compared_policy.path} is for the task {compared_policy.meta.task}. "
            f"Give a {task} policy."
        )
    output_directory = out or Path("runs") / f"study-{task}"
    try:
        with translate_write_errors(output_directory):
            result = task_spec.run_study(output_directory, compared_policy, episodes, seed, steps)
    except (ModuleNotFoundError, TaskPluginError) as error:
        cause = error.__cause__ if isinstance(error, TaskPluginError) else error
        if not isinstance(cause, ModuleNotFoundError) or cause.name not in STUDY_LIBRARIES:
            raise
        raise ConfigError(
            f"A study needs {cause.name}. Run pip install -e '.[train]' in the checkout."
        ) from None
    if json:
        print(dumps(result))
        return
    tables = {result["caption"]: result["table"]} | result.get("more_tables", {})
    for caption, rows in tables.items():
        print(caption)
        print_table(rows)
        print()
    print(f"Wrote {', '.join(result['files'])}")
