"""Reproduce the re-grasp paper's Table I and Figures 2 and 9, and compare another policy."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from separation.core.errors import PolicyError
from separation.core.statistics import format_markdown_table
from separation.hardware.lift import SHEAR_SAMPLES
from separation.hardware.signals import Array, Signals
from separation.policies.regrasp.baseline import plots
from separation.policies.regrasp.baseline.train import train_actor
from separation.policies.regrasp.compatibility import RegraspSettings
from separation.policies.regrasp.config import PAPER_RECIPES, PaperRecipe
from separation.policies.regrasp.evaluate import (
    EPISODES,
    run_episodes,
    run_policy,
    summarise_results,
)
from separation.policies.regrasp.rollout import stop_on_true_stability
from separation.policies.runtime.metadata import ACTION
from separation.policies.runtime.policy_file import Policy
from separation.policies.study_files import write_study_files

VERSION = 1
METRIC_DECIMALS = {"success_rate": 3, "mean_attempts": 2, "mean_excess_force": 3}
"""The table's three metrics, with the number of decimals shown."""
PUBLISHED = {
    ("cnn", 10): (0.992, 2.887, 0.281),
    ("cnn", 30): (0.990, 2.762, 0.205),
    ("cnn", 50): (0.986, 3.302, 0.194),
    ("transformer", 10): (0.990, 3.071, 0.271),
    ("transformer", 30): (0.978, 3.487, 0.182),
    ("transformer", 50): (0.954, 4.172, 0.137),
}


def run_study(
    output_directory: Path, policy: Policy, episodes: int | None, seed: int, steps: int | None
) -> dict[str, Any]:
    """Train any missing SAC runs, evaluate all six and `policy`, and write the table and plots."""
    episodes, env_config = episodes or EPISODES, PAPER_RECIPES["cnn"].create_env_config()
    if (scene := RegraspSettings.from_policy(policy).scene) != env_config.scene:
        raise PolicyError(
            f"The policy {policy.name} is for the scene {scene}, but the study uses the paper's "
            f"{env_config.scene}. Use a policy from the recipe regrasp."
        )
    runs, panels = [], {}
    for (encoder, alpha), published in PUBLISHED.items():
        recipe = PAPER_RECIPES[encoder]
        recipe = replace(recipe, alpha=float(alpha), steps=steps or recipe.steps)
        panels[f"{encoder}, α = {alpha}"] = results = _evaluate_baseline(
            recipe, output_directory, episodes, seed
        )
        runs.append(
            {"method": encoder, "alpha": alpha, "steps": recipe.steps}
            | {
                "published": dict(zip(METRIC_DECIMALS, published, strict=True)),
                **summarise_results(results),
            }
        )
    panels[f"ours ({policy.name})"] = results = run_policy(policy, episodes, seed)
    ours = {"policy": policy.name, "sha256": policy.sha256, **summarise_results(results)}

    result = {"version": VERSION, "task": "regrasp", "seed": seed, "paper": runs, "ours": ours}
    rows = _build_table(runs, ours)
    contents: dict[str, Any] = {
        "table.md": format_markdown_table(rows),
        "study.json": json.dumps(result, indent=2),
        "force.png": plots.plot_force_against_weight(panels, env_config),
        "shear.png": plots.plot_shear_maps(env_config),
    }
    files = write_study_files(output_directory, contents)
    caption = "Each cell: success rate / re-grasps / excess force"
    return result | {"caption": caption, "table": rows, "files": files}


def _evaluate_baseline(
    recipe: PaperRecipe, output_directory: Path, episodes: int, seed: int
) -> Signals:
    """Train and evaluate an actor. As in the paper, the true stability ends each episode."""
    actor = train_actor(recipe, output_directory)

    @torch.no_grad()
    def select_actions(inputs: Mapping[str, Array], state: Array) -> tuple[Signals, Array]:
        return {ACTION: actor(torch.tensor(inputs[SHEAR_SAMPLES])).numpy()}, state

    return run_episodes(
        recipe.create_env_config(), select_actions, 0, stop_on_true_stability, episodes, seed
    )


def _build_table(runs: list[dict[str, Any]], ours: dict[str, Any]) -> list[list[str]]:
    rows = [["Method", "α", "Published", "In this simulator", "Ours, one policy"]]
    for run in runs:
        rows.append(
            [run["method"], str(run["alpha"]), *map(_format_cell, (run["published"], run, ours))]
        )
    return rows


def _format_cell(summary: dict[str, Any]) -> str:
    return " / ".join(
        "none" if summary[name] is None else f"{summary[name]:.{digits}f}"
        for name, digits in METRIC_DECIMALS.items()
    )
