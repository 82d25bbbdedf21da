"""Evaluate a pellet policy file on the evaluation split, against two open-loop baselines."""

from functools import cache
from typing import Any

import numpy as np

from separation.core.statistics import format_score, summarise_successes
from separation.hardware.part import Part
from separation.hardware.signals import Array
from separation.policies.pellets.controller import PelletController
from separation.policies.pellets.episodes import (
    EpisodeResults,
    PolicyAdapter,
    create_random_policy,
    create_simulation_config,
    run_episodes,
)
from separation.policies.pellets.verdict import DONE, WRONG, Thresholds
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import load_grasps
from separation.sim_bridge.pellets.model import SimulationConfig
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.scene import build_scene_config
from separation.sim_bridge.profiles import DEFAULT_PROFILE, apply_profile

EPISODES_PER_TARGET = 1000
BASELINE_EPISODES = 500
BASELINES = {"hold_still": 0.0, "random": 1.0}
"""The amplitude of each baseline's uniform random actions."""


def evaluate(
    policy: Policy,
    episodes: int | None,
    seed: int,
    target: int | None,
    part: Part | None = None,
    profile: str = DEFAULT_PROFILE,
) -> dict[str, Any]:
    """Evaluate `policy` on the hand in its metadata. `part` overrides the part stored there.

    If `target` is None, episodes cycle through the policy's target counts, as ROS trials do.
    `profile` is the name or path of the simulator profile.
    """
    randomisation = apply_profile(Randomisation(), profile)
    targets = policy.meta.targets if target is None else (target,)
    policy.check_target(targets[0])
    sim_config = create_simulation_config(policy)
    policy.check_compatibility(robot := sim_config.scene.to_robot_config())
    PelletController(policy, robot, targets[0])  # Raises if the hand lacks a joint.
    if part:
        sim_config = SimulationConfig(scene=build_scene_config(robot, part))
    episodes = episodes or EPISODES_PER_TARGET * len(targets)
    grasps = load_grasps("evaluation", seed, episodes, 0, sim_config, randomisation)
    target_counts = np.resize(targets, episodes)
    results = run_episodes(
        policy.name, PolicyAdapter(policy), grasps, target_counts, seed, randomisation, sim_config
    )
    baseline_episodes = min(-(-episodes // len(targets)), BASELINE_EPISODES)
    baselines = {
        name: {
            str(count): summarise_successes(
                _run_baseline(name, seed, baseline_episodes, sim_config, randomisation) == count
            )
            for count in targets
        }
        for name in BASELINES
    }
    scene = sim_config.scene
    header = {
        "task": "pellets",
        "hand": scene.model.file,
        "part": str(scene.part),
        "profile": profile,
    }
    return header | summarise_results(policy, results, target_counts) | {"baselines": baselines}


def summarise_results(
    policy: Policy, results: EpisodeResults, target_counts: Array
) -> dict[str, Any]:
    """Return the metrics over all episodes, and under `targets` those of each target count."""
    successes = results.count == target_counts
    confidences = results.count_probabilities[np.arange(len(target_counts)), target_counts]
    has_estimates = not np.isnan(confidences).any()
    verdicts = np.empty(len(target_counts), object)
    for count in set(target_counts.tolist()):
        mask, thresholds = target_counts == count, Thresholds.from_policy(policy.meta, count)
        verdicts[mask] = thresholds.classify_probabilities(confidences[mask])

    def compute_metrics(mask: Array) -> dict[str, Any]:
        done, wrong = mask & (verdicts == DONE), mask & (verdicts == WRONG)
        done_summary = summarise_successes(successes[done])
        calibration_error = (
            compute_calibration_error(confidences[mask], successes[mask]) if has_estimates else None
        )
        return summarise_successes(successes[mask]) | {
            "done_rate": float(done[mask].mean()),
            "done_precision": done_summary["success_rate"],
            "done_precision_interval_95": done_summary["interval_95"],
            "wrong_rate": float(wrong[mask].mean()),
            "wrong_precision": summarise_successes(~successes[wrong])["success_rate"],
            "count_accuracy": float(results.count_accuracy[mask].mean()) if has_estimates else None,
            "calibration_error": calibration_error,
            "too_few": int((mask & (results.count >= 0) & (results.count < target_counts)).sum()),
            "too_many": int((mask & (results.count > target_counts)).sum()),
            "diverged": int(results.diverged[mask].sum()),
        }

    return compute_metrics(np.ones(len(target_counts), bool)) | {
        "targets": {
            str(count): compute_metrics(target_counts == count)
            for count in sorted(set(target_counts.tolist()))
        },
        "successes": successes.tolist(),
    }


def compute_calibration_error(probabilities: Array, outcomes: Array) -> float:
    """Return the expected calibration error (ECE), with ten bins of equal width."""
    bins = np.minimum(probabilities * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - outcomes)).sum() / len(probabilities))


def format_table(result: dict[str, Any]) -> list[list[str]]:
    """Return the result of `evaluate` as table rows, starting with the header."""

    def format_row(name: str, metrics: dict[str, Any]) -> list[str]:
        rates = [metrics[key] for key in ("done_rate", "done_precision", "count_accuracy")]
        rates += [
            baseline.get(name, {}).get("success_rate") for baseline in result["baselines"].values()
        ]
        cells = ["" if rate is None else f"{100 * rate:.1f} %" for rate in rates]
        return [name, str(metrics["episodes"]), format_score(metrics), *cells]

    header = ["Target", "Episodes", "Success (95 % interval)", "Called done", "Truly done"]
    rows = [[*header, "Count right", "Holding still", "At random"]]
    rows += [format_row(count, metrics) for count, metrics in result["targets"].items()]
    if len(result["targets"]) > 1:
        rows.append(format_row("all", result))
    if result["diverged"]:
        rows.append(["diverged", str(result["diverged"]), "counted as failures", *[""] * 5])
    return rows


@cache
def _run_baseline(
    name: str, seed: int, episodes: int, sim_config: SimulationConfig, randomisation: Randomisation
) -> Array:
    """Return a baseline's final counts. They do not depend on the target, so they are cached."""
    policy = create_random_policy(BASELINES[name], np.random.default_rng(seed))
    grasps = load_grasps("evaluation", seed, episodes, 0, sim_config, randomisation)
    target_counts = np.ones(episodes, int)
    return run_episodes(name, policy, grasps, target_counts, seed, randomisation, sim_config).count
