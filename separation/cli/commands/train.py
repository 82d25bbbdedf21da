"""`separation train RECIPE`: train a policy and export it."""

import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

import tyro

from separation.cli.output import print_message
from separation.cli.parsing import parse_and_call
from separation.core.errors import ConfigError
from separation.core.files import translate_write_errors
from separation.registry import DEFAULT_TASK, TASKS, TaskPluginError, TaskSpec
from separation.sim_bridge.profiles import DEFAULT_PROFILE, apply_profile

TRAINING_LIBRARIES = ("torch", "onnx", "onnxscript", "stable_baselines3", "tensorboard")


def train_policy(arguments: list[str]) -> None:
    name, *options = arguments or ["--help"]
    recipes = _load_recipes()
    if name in ("-h", "--help"):
        print("usage: separation train RECIPE [--out DIRECTORY] [OPTIONS]\n")
        print(f"Recipes: {', '.join(recipes)}\n")
        print("`separation train RECIPE --help` gives a recipe's options.")
        return
    if name not in recipes:
        raise ConfigError(
            f"There is no recipe {name!r}. Give one of these first: {', '.join(recipes)}."
        )
    task, default_recipe = recipes[name]
    train_recipe(task, *parse_recipe_options(name, default_recipe, options))


def _load_recipes() -> dict[str, tuple[TaskSpec, Any]]:
    """Return (task, recipe) by recipe name. A broken task is skipped with a warning.

    A name that is already taken becomes TASK-NAME. The default task's names take precedence.
    """
    recipes: dict[str, tuple[TaskSpec, Any]] = {}
    for task_name in sorted(TASKS, key=lambda name: name != DEFAULT_TASK):
        try:
            task = TASKS[task_name]
            task_recipes = task.load_recipes()
        except TaskPluginError as error:
            print_message(f"warning: {error}")
            continue
        for name, recipe in task_recipes.items():
            recipes[f"{task_name}-{name}" if name in recipes else name] = task, recipe
    return recipes


def train_recipe(task: TaskSpec, recipe: Any, output_directory: Path | None) -> None:
    output_directory = output_directory or Path("runs") / recipe.name
    if missing := [name for name in TRAINING_LIBRARIES if not find_spec(name)]:
        raise ConfigError(
            f"Training needs {', '.join(missing)}. Run pip install -e '.[train]' in the checkout."
        )
    is_distributed = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if is_distributed and not getattr(recipe, "supports_distributed", False):
        raise ConfigError(
            f"The recipe {recipe.name} trains in one process. Run it without torchrun."
        )
    with translate_write_errors(output_directory):
        if (policy_path := output_directory / f"{recipe.name}.onnx").exists():
            raise ConfigError(f"{policy_path} already exists. Move it away, or give another --out.")
        output_directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=output_directory).close()
    policy = task.train(recipe, output_directory)
    if os.environ.get("RANK", "0") == "0":
        print(f"Wrote {policy.path}. Evaluate it with: separation evaluate {policy.path}")


def parse_recipe_options(name: str, default: Any, options: list[str]) -> tuple[Any, Path | None]:
    """Return the recipe and the output directory. `--randomisation.*` overrides `--profile`."""
    recipe, output_directory, profile = _parse_options(name, default, options)
    if profile and profile != DEFAULT_PROFILE:
        if not hasattr(default, "randomisation"):
            raise ConfigError(f"The recipe {name} has no profiles. Leave out --profile.")
        default = replace(default, randomisation=apply_profile(default.randomisation, profile))
        recipe, *_ = _parse_options(name, default, options)
    return recipe, output_directory


def _parse_options(name: str, default: Any, options: list[str]) -> tuple[Any, Any, str | None]:
    def collect_options(
        recipe: Any = default, out: Path | None = None, profile: str | None = None
    ) -> tuple[Any, Path | None, str | None]:
        """Train a policy. Repeat the command to resume an interrupted run from its checkpoints.

        Args:
            out: Output directory for checkpoints, logs and the policy file; default runs/NAME.
            profile: Simulator profile that sets defaults of --randomisation.*; a name or a file.
        """
        return recipe, out, profile

    # The recipe's own fields become the options, with no prefix.
    collect_options.__annotations__["recipe"] = Annotated[type(default), tyro.conf.arg(name="")]
    return parse_and_call(collect_options, f"train {name}", options)
