"""Print the success rates of a pellet policy on other parts, before and after fine-tuning.

Run: python benchmarks/parts.py --steps 500000
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

from separation.hardware.part import find_part
from separation.policies.pellets.config import RECIPES, STAGE_NAMES, PartOptions
from separation.policies.pellets.episodes import PolicyAdapter, run_episodes
from separation.policies.pellets.train import train
from separation.policies.progress import enable_progress_bars
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import load_grasps
from separation.sim_bridge.pellets.model import SimulationConfig
from separation.sim_bridge.pellets.scene import load_simulation_config
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS


def main(
    steps: int = 500_000,
    parts: tuple[str, ...] = ("ball", "tablet", "m3-nut"),
    policy: str = "pellets",
    episodes: int = 450,
    grasps: int = 600,
    calibration: int = 300,
    threads: int = 0,
    out: Path = Path("runs/parts"),
) -> None:
    """Evaluate, fine-tune, and evaluate again on the same episodes.

    Spheres use the recipe `fine-tune`, and other parts `new-shape`.

    Args:
        steps: Fine-tuning steps per part, divided among the stages in the recipe's proportions.
        parts: Bundled part names or YAML files.
        policy: The initial policy.
        episodes: Total evaluation episodes, divided among the target counts.
        grasps: Number of training grasps.
        calibration: Episodes for calibrating the verdict thresholds; not shown in the table.
        threads: Physics threads; 0 uses every core.
        out: Has one subdirectory per part. An interrupted run resumes, and only the rest is timed.
    """
    print("| Part | Before: 1 | 2 | 3 | After: 1 | 2 | 3 | Steps | Processor time |")
    print("|---" * 9 + "|")
    for part in parts:
        sim_config, name = load_simulation_config(None, find_part(part)), Path(part).stem
        base_recipe = RECIPES["fine-tune" if sim_config.solid.is_sphere else "new-shape"]
        stages = {stage: getattr(base_recipe, stage) for stage in STAGE_NAMES}
        step_scale = steps / sum(stage.steps for stage in stages.values())
        recipe = replace(
            base_recipe,
            name=name,
            start=policy,
            part=PartOptions(name=part),
            grasps=grasps,
            threads=threads,
            calibration=replace(base_recipe.calibration, episodes=calibration),
            **{
                key: replace(stage, steps=round(step_scale * stage.steps))
                for key, stage in stages.items()
            },
        )
        before = format_success_rates(Policy(policy), sim_config, episodes, threads)
        print(f"{name}, before: {', '.join(before)}", file=sys.stderr)
        start_s = time.process_time()
        tuned = train(recipe, out / name)
        minutes = (time.process_time() - start_s) / 60
        after = format_success_rates(tuned, sim_config, episodes, threads)
        cells = [f"`{name}`", *before, *after, f"{steps:,}", f"{minutes:.1f} min"]
        print(f"| {' | '.join(cells)} |", flush=True)


def format_success_rates(
    policy: Policy, sim_config: SimulationConfig, episodes: int, threads: int
) -> list[str]:
    """Return the success rate per target count on the episodes of `evaluate --part`."""
    grasps = load_grasps("evaluation", 0, episodes, threads, sim_config)
    goals, policy_function = np.resize(TARGET_COUNTS, episodes), PolicyAdapter(policy)
    counts = run_episodes(
        policy.name, policy_function, grasps, goals, 0, None, sim_config, threads
    ).count
    return [f"{100 * np.mean(counts[goals == goal] == goal):.0f} %" for goal in TARGET_COUNTS]


if __name__ == "__main__":
    with enable_progress_bars():
        tyro.cli(main)
