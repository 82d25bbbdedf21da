"""Compare our pellet training with the paper's method, by CPU time on one thread.

Run: python benchmarks/paper_method.py
It takes an hour for the `paper` recipe, once, and about twelve minutes for the rest.
"""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from separation.core.statistics import format_score
from separation.policies.pellets.baseline.config import PAPER_RECIPES, PaperRecipe
from separation.policies.pellets.baseline.evaluate import evaluate_policy
from separation.policies.pellets.baseline.study import EPISODES, describe_policy
from separation.policies.pellets.baseline.train import BaselineTrainer
from separation.policies.pellets.config import RECIPES
from separation.policies.pellets.train import train
from separation.policies.progress import enable_progress_bars
from separation.policies.runtime.policy_file import Policy
from separation.policies.training.runner import restore_checkpoint, run_training
from separation.sim_bridge.pellets.grasps import load_grasps


def main(
    out: Path = Path("runs/study-pellets"),
    minutes: float = 60,
    ours: tuple[Path, float] | None = None,
    float32: bool = False,
) -> None:
    """Print both methods' steps a second, and their success for the paper recipe's target.

    Args:
        out: Output directory. The paper recipe's run is in its subdirectory `paper`, as in a study.
        minutes: CPU time budget of the paper recipe. An existing run resumes up to this budget.
        ours: A policy file of ours and the CPU minutes that its training took on one thread.
            By default `pellets-quick` is trained and timed here.
        float32: Disable bfloat16 in the paper recipe. Ours uses it where the CPU supports it.
    """
    recipe = replace(PAPER_RECIPES["paper"], cpu_minutes=minutes, bfloat16=not float32)
    (target,) = recipe.targets
    load_grasps("training", recipe.seed, recipe.grasps)  # Fill the cache before timing.

    def score_policy(policy: Policy) -> dict:
        return evaluate_policy(policy, EPISODES, 0, out / "scores")["targets"][str(target)]

    run_training(paper := BaselineTrainer(recipe, out / "paper"))
    paper_result = score_policy(paper.export_policy(out / "paper"))
    print(f"paper: {_format_summary(paper.step_count, paper.cpu_s, paper_result)}", flush=True)
    # Also print the success rate with action noise: the mean action alone can do much worse.
    print(f"       {paper.curve[-1][f'success_{target}']:.1%} in its last rollout, with the noise")
    with TemporaryDirectory() as directory:
        policy, cpu_s = (Policy(ours[0]), 60 * ours[1]) if ours else _train_ours(Path(directory))
        result, steps = score_policy(policy), describe_policy(policy)["steps"]
    print(f"ours:  {_format_summary(steps, cpu_s, result)}")
    reached = (
        "reached" if result["success_rate"] >= paper_result["success_rate"] else "did not reach"
    )
    print(f"Ours {reached} the paper recipe's success, in {cpu_s / paper.cpu_s:.0%} of its time.")

    rate = steps / cpu_s
    print(
        f"Ours takes {rate * paper.cpu_s / paper.step_count:.1f} times the steps a second.",
        flush=True,
    )
    for bfloat16 in dict.fromkeys((recipe.bfloat16, False)):
        paper_rate = _measure_step_rate(replace(recipe, bfloat16=bfloat16), out / "paper")
        dtype = "bfloat16" if bfloat16 else "float32"
        print(
            f"paper's next update in {dtype}: {paper_rate:.0f} steps/s; "
            f"ours is {rate / paper_rate:.1f} times it"
        )


def _train_ours(output_directory: Path) -> tuple[Policy, float]:
    """Return the policy and the CPU time of all its stages, including calibration and export."""
    recipe = replace(RECIPES["pellets-quick"], threads=1)
    start_s = time.process_time()
    return train(recipe, output_directory), time.process_time() - start_s


def _measure_step_rate(recipe: PaperRecipe, run_directory: Path) -> float:
    """Return the steps/s of one more, unsaved update, under the current machine load."""
    progress = restore_checkpoint(trainer := BaselineTrainer(recipe, run_directory))
    previous_s = trainer.cpu_s
    return trainer.run_iteration(progress).step_count / (trainer.cpu_s - previous_s)


def _format_summary(steps: int, cpu_s: float, result: dict) -> str:
    return (
        f"{steps:,} steps in {cpu_s / 60:.1f} minutes, {steps / cpu_s:.0f} steps/s, "
        f"success {format_score(result)}"
    )


if __name__ == "__main__":
    with enable_progress_bars():
        tyro.cli(main)
