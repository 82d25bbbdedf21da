"""Evaluate a re-grasp policy file on episodes from the evaluation split."""

from typing import Any

import numpy as np

from separation.core.statistics import Z_95, format_score, summarise_successes
from separation.hardware.signals import Signals
from separation.policies.progress import create_progress_bar
from separation.policies.regrasp.compatibility import (
    CENTRE_OF_MASS,
    STABLE,
    WEIGHT,
    RegraspSettings,
)
from separation.policies.regrasp.rollout import (
    PolicyFunction,
    StopRule,
    create_action_scaling,
    iterate_transitions,
)
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.regrasp.plant import TIMESTEP_S
from separation.sim_bridge.regrasp.scenes import EVALUATION
from separation.sim_bridge.regrasp.vector_env import RegraspEnvConfig, RegraspVectorEnv

EPISODES = 2000
BOX_PLACEMENTS = 12
PUBLISHED_BOX_REGRASPS = {
    "box-a": 2.429,
    "box-b": 2.286,
    "box-c": 2.267,
    "box-d": 2.333,
    "box-e": 2.813,
    "all boxes": 2.432,
}
"""Mean re-grasps in the paper's Table II, on a real robot that succeeded in 60 of 60 trials."""
_MAX_NUM_ENVS = 96
_LABEL_NAMES = (
    "stable",
    "regrasps",
    "excess_force",
    "force_n",
    "weight_n",
    "centre_of_mass_m",
    "diverged",
)


def evaluate(policy: Policy, episodes: int | None, seed: int, target: int | None) -> dict[str, Any]:
    """Evaluate `policy` in its training scene and, if its forces are discrete, on five boxes."""
    policy.check_target(target)
    settings = RegraspSettings.from_policy(policy)
    results = run_policy(policy, episodes or EPISODES, seed)
    result = {"task": "regrasp", "scene": settings.scene, **summarise_results(results)}
    result["successes"] = results["stable"].tolist()
    if settings.grip_constraints.count_force_n:
        *scenes, combined_name = PUBLISHED_BOX_REGRASPS
        # Each box has its own seed, so that the five get different gel parameters.
        boxes = {
            scene: run_policy(policy, BOX_PLACEMENTS, seed * len(scenes) + i, scene)
            for i, scene in enumerate(scenes)
        }
        boxes[combined_name] = {
            key: np.concatenate([b[key] for b in boxes.values()]) for key in results
        }
        result["boxes"] = {scene: summarise_results(box) for scene, box in boxes.items()}
    return result


def format_table(result: dict[str, Any]) -> list[list[str]]:
    """Return the result of `evaluate` as table rows, starting with the header."""
    header = ["Simulated scene", "Episodes", "Success (95 % interval)", "Re-grasps"]
    rows = [[*header, "Excess force", 'False "stable"'], _format_row(result["scene"], result)]
    if "boxes" in result:
        rows = [[*rows[0], "Re-grasps, paper's real robot"], [*rows[1], ""]]
        for scene, summary in result["boxes"].items():
            rows.append([*_format_row(scene, summary), f"{PUBLISHED_BOX_REGRASPS[scene]:.2f}"])
    if result["diverged"]:
        row = ["diverged", str(result["diverged"]), "counted as failures"]
        rows.append(row + [""] * (len(rows[0]) - len(row)))
    return rows


def _format_mean(summary: dict[str, Any], metric: str, digits: int) -> str:
    mean = summary[f"mean_{metric}"]
    return "none" if mean is None else f"{mean:.{digits}f} ± {summary[f'{metric}_95']:.{digits}f}"


def run_policy(
    policy: Policy,
    episodes: int,
    seed: int,
    scene: str | None = None,
    timestep_s: float = TIMESTEP_S,
) -> Signals:
    """Return each episode's results. An episode ends when the policy predicts a stable grasp."""
    settings = RegraspSettings.from_policy(policy)
    step_m = policy.meta.action.scale[0]
    return run_episodes(
        RegraspEnvConfig(
            scene=scene or settings.scene, law=settings.grip_constraints, location_step_m=step_m
        ),
        policy.step,
        policy.initial_state().shape[1],
        lambda _, outputs: settings.should_stop(outputs[STABLE]),
        episodes,
        seed,
        timestep_s,
    )


def run_episodes(
    env_config: RegraspEnvConfig,
    policy: PolicyFunction,
    state_size: int,
    stop_rule: StopRule,
    episodes: int,
    seed: int,
    timestep_s: float = TIMESTEP_S,
) -> Signals:
    """Return the ground truth, the estimates and the acceptance at each episode's last lift."""
    env = RegraspVectorEnv(env_config, min(episodes, _MAX_NUM_ENVS), EVALUATION, seed, timestep_s)
    results: Signals = {}
    remaining_count = episodes
    with create_progress_bar(env_config.scene, episodes, transient=True) as bar:
        for transition in iterate_transitions(
            env, policy, state_size, create_action_scaling(env_config), stop_rule
        ):
            metrics = {name: getattr(transition.attempt, name) for name in _LABEL_NAMES}
            metrics["accepted"] = stop_rule(transition.attempt, transition.outputs)
            for name in {CENTRE_OF_MASS, WEIGHT} & set(transition.outputs):
                metrics[f"estimated_{name}"] = transition.outputs[name][:, 0]
            # Select by episode index: the first episodes to end would be the easiest.
            mask = transition.done & (transition.episode_ids < episodes)
            for name, values in metrics.items():
                column = results.setdefault(name, np.zeros(episodes, values.dtype))
                column[transition.episode_ids[mask]] = values[mask]
            remaining_count -= int(mask.sum())
            bar.update(int(mask.sum()))
            if not remaining_count:
                break
    return results


def summarise_results(results: Signals) -> dict[str, Any]:
    """Return the success rate, and means over the successful episodes as in the paper.

    Each key ending in `_95` is the half-width of a mean's 95 % confidence interval.
    """
    success = results["stable"]
    result = summarise_successes(success) | {
        "false_stable": int((results["accepted"] & ~success).sum()),
        "diverged": int(results["diverged"].sum()),
    }
    metrics = {"attempts": results["regrasps"], "excess_force": results["excess_force"]}
    for name in (CENTRE_OF_MASS, WEIGHT):
        if f"estimated_{name}" in results:
            metrics[f"error_{name}"] = np.abs(results[f"estimated_{name}"] - results[name])
    for name, values in metrics.items():
        samples = values[success]
        result[f"mean_{name}"] = result[f"{name}_95"] = None
        if len(samples):
            result[f"mean_{name}"] = float(samples.mean())
            result[f"{name}_95"] = float(Z_95 * samples.std() / len(samples) ** 0.5)
    return result


def _format_row(scene: str, summary: dict[str, Any]) -> list[str]:
    means = _format_mean(summary, "attempts", 2), _format_mean(summary, "excess_force", 3)
    episodes, false_stable = str(summary["episodes"]), str(summary["false_stable"])
    return [scene, episodes, format_score(summary), *means, false_stable]
