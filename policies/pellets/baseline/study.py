"""Reproduce the pellet paper's Figure 5, Table II and Figure 6, and compare another policy."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from separation.core.errors import PolicyError
from separation.core.statistics import compute_rate_difference, format_markdown_table
from separation.hardware.robot_config import load_bundled_robot
from separation.policies.pellets.baseline import plots, published, tables
from separation.policies.pellets.baseline.config import (
    OBSERVATION_SPACES,
    SMALL_RECIPES,
    PaperRecipe,
)
from separation.policies.pellets.baseline.curves import CURVE_SETTING
from separation.policies.pellets.baseline.evaluate import ESTIMATOR_TARGET, evaluate_policy
from separation.policies.pellets.baseline.train import train_baseline
from separation.policies.pellets.controller import PelletController
from separation.policies.runtime.policy_file import Policy, list_bundled_policies
from separation.policies.study_files import write_study_files

VERSION = 1
EPISODES = 500
"""Evaluation episodes per policy and target count, as in the paper."""
COMPARED_PAIRS = (("T", "J"), ("T*", "T"), ("Ĵ", "J"), ("T̂", "T"))


def run_study(
    output_directory: Path, policy: Policy, episodes: int | None, seed: int, steps: int | None
) -> dict[str, Any]:
    """Train any missing baseline policies, score them and `policy`, and write tables and plots.

    Baseline policies in subdirectories named `paper*` are also scored.
    """
    try:
        policy.check_compatibility(robot := load_bundled_robot("pellets"))
        PelletController(policy, robot, policy.meta.targets[0])
    except PolicyError:
        raise PolicyError(
            f"The policy {policy.name} is not for the paper's hand and pellet, which the study "
            "uses. Choose another --policy, or evaluate it with `separation evaluate`."
        ) from None

    def score_policy(scored_policy: Policy) -> dict[str, Any]:
        return describe_policy(scored_policy) | evaluate_policy(
            scored_policy, episodes or EPISODES, seed, output_directory / "scores"
        )

    runs = {
        OBSERVATION_SPACES[key].symbol: score_policy(_load_or_train(r, output_directory, steps))
        for key, r in SMALL_RECIPES.items()
    }
    for path in sorted(output_directory.glob("paper*/*.onnx")):
        extra = score_policy(Policy(path)) | {"policy": path.parent.name}
        runs[f"{extra['symbol']} ({path.parent.name})"] = extra
    runs[f"ours ({policy.name})"] = score_policy(policy)
    gaps = {
        f"{first} − {second}": {
            target: compute_rate_difference(cell, runs[second]["targets"][target])
            for target, cell in runs[first]["targets"].items()
        }
        for first, second in COMPARED_PAIRS
    }
    result = {"version": VERSION, "task": "pellets", "seed": seed, "runs": runs, "gaps": gaps}

    caption, table = "Success after 5 s, with 95 % intervals", tables.build_success_table(runs)
    extra_tables = {
        "Gaps in success, on the same episodes": tables.build_gap_table(gaps),
        f"The estimates, for a target of {ESTIMATOR_TARGET}": tables.build_estimator_table(runs),
    }
    contents: dict[str, Any] = {
        "table.md": "\n".join(
            f"{title}\n\n{format_markdown_table(rows)}"
            for title, rows in {caption: table, **extra_tables}.items()
        ),
        "study.json": json.dumps(result),
        "success.png": plots.plot_success_rates(runs),
        "contact-maps.png": plots.plot_contact_maps(runs),
        "learning.png": plots.plot_learning_curves(runs),
    }
    result |= {"caption": caption, "table": table, "more_tables": extra_tables}
    return result | {"files": write_study_files(output_directory, contents)}


def _load_or_train(recipe: PaperRecipe, output_directory: Path, steps: int | None) -> Policy:
    """Return the recipe's bundled policy, or train one for `steps` if that is given."""
    if steps is None and recipe.name in list_bundled_policies():
        return Policy(recipe.name)
    recipe = replace(recipe, steps=steps or recipe.steps)
    run_directory = output_directory / f"{recipe.name}-{recipe.steps}"
    path = run_directory / f"{recipe.name}.onnx"
    return Policy(path) if path.exists() else train_baseline(recipe, run_directory)


def describe_policy(policy: Policy) -> dict[str, Any]:
    """Return the method, weight count, step count and learning curve stored in `policy`."""
    recipe, curve = policy.meta.recipe, policy.meta.settings.get(CURVE_SETTING, [])
    symbol = OBSERVATION_SPACES[recipe["observation"]].symbol if "observation" in recipe else "ours"
    stages = [stage.get("steps", 0) for stage in recipe.values() if isinstance(stage, dict)]
    tensors = onnx.load(policy.path).graph.initializer
    return {
        "policy": policy.name,
        "symbol": symbol,
        "weights": sum(math.prod(tensor.dims) for tensor in tensors),
        "steps": curve[-1]["steps"] if curve else sum(stages),
        "curve": curve,
        "published": published.SUCCESS.get(symbol, {}),
    }
