"""Observation ablation of the paper's policies: evaluate each with one input decorrelated.

Run: python benchmarks/paper_cues.py
"""

from collections.abc import Callable

import numpy as np
import tyro

from separation.core.statistics import format_markdown_table
from separation.hardware.signals import HAND_JOINTS, SKIN_TAXELS, Array, Signals
from separation.policies.pellets.episodes import PolicyAdapter, PolicyFunction, run_episodes
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets import grasps
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import PelletVectorEnv

Ablation = Callable[[PelletVectorEnv, Signals], Signals]


def swap_episodes(env: PelletVectorEnv, values: Array) -> Array:
    """Give each episode the values of another with the same target, to keep the distribution."""
    return np.roll(values, len(set(env.target_counts)), axis=0)


def get_unchanged_readings(env: PelletVectorEnv, readings: Signals) -> Signals:
    return readings


def swap_skin(env: PelletVectorEnv, readings: Signals) -> Signals:
    return readings | {SKIN_TAXELS: swap_episodes(env, readings[SKIN_TAXELS])}


def swap_tracking_error(env: PelletVectorEnv, readings: Signals) -> Signals:
    """Swap the joint tracking error, the only contact signal of a policy without a skin."""
    error_rad = env.plant.get_joints_rad() - env.applied_rad
    return readings | {
        HAND_JOINTS: readings[HAND_JOINTS] - error_rad + swap_episodes(env, error_rad)
    }


def main(
    policies: tuple[str, ...] = ("pellets-j", "pellets-j-hat", "pellets-t"),
    targets: tuple[int, ...] = (2, 3),
    episodes: int = 500,
) -> None:
    """Print a Markdown table of success.

    Args:
        policies: Bundled policy names or file paths.
        targets: Target pellet counts.
        episodes: Evaluation grasps for each target.
    """
    goals = np.tile(targets, episodes)
    nominal_grasps = grasps.load_grasps("evaluation", 0, len(goals), threads=0)
    pose_error = Randomisation(grasp_pose_error_rad=(-0.03, 0.03))
    offset_grasps = grasps.load_grasps(
        "evaluation", 0, len(goals), threads=0, randomisation=pose_error
    )
    conditions = {
        "As evaluated": (nominal_grasps, get_unchanged_readings),
        "The skin of another episode": (nominal_grasps, swap_skin),
        "The joints' sag of another episode": (nominal_grasps, swap_tracking_error),
        "Three times the error in the grasp's pose": (offset_grasps, get_unchanged_readings),
    }
    loaded_policies = [Policy(policy) for policy in policies]
    rows = [["Condition", *(f"`{policy.name}`" for policy in loaded_policies)]]
    for label, (initial_grasps, ablation) in conditions.items():
        rows.append([label])
        for policy in loaded_policies:
            if ablation is swap_skin and SKIN_TAXELS not in policy.meta.inputs:
                rows[-1].append("")
                continue
            counts = run_episodes(
                label, _create_policy_function(policy, ablation), initial_grasps, goals, 0
            ).count
            percentages = [
                f"{100 * np.mean(counts[goals == goal] == goal):.0f}" for goal in targets
            ]
            rows[-1].append(f"{' and '.join(percentages)} %")
    print(format_markdown_table(rows))


def _create_policy_function(policy: Policy, ablation: Ablation) -> PolicyFunction:
    command = PolicyAdapter(policy)
    return lambda env, readings: command(env, ablation(env, readings))


if __name__ == "__main__":
    tyro.cli(main)
