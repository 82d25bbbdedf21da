"""`separation evaluate`: evaluate a policy file without ROS, or compare several."""

from json import dumps
from typing import TYPE_CHECKING, Any

import tyro

from separation.cli.output import print_table
from separation.core.errors import ConfigError

if TYPE_CHECKING:
    from separation.policies.runtime.policy_file import Policy

MAX_EPISODES = 1_000_000


def evaluate_policies(
    policies: tyro.conf.Positional[tuple[str, ...]] = (),
    episodes: int | None = None,
    seed: int = 0,
    target: int | None = None,
    part: str | None = None,
    profile: str | None = None,
    json: bool = False,
) -> None:
    """Evaluate policies in simulation, on episodes that are held out from training.

    Args:
        policies: Bundled policy names or .onnx files; by default the default task's policy. Each
            further policy is compared with the first, on the same episodes.
        episodes: Total number of episodes; the default depends on the task.
        seed: Random seed that selects the episodes.
        target: Number of parts to keep; by default each of the policy's targets in turn.
        part: Part to evaluate on, a bundled name or a YAML file; by default the trained part.
        profile: Simulator profile: nominal (the default), perturbed, or a YAML file.
        json: Print the result as one JSON object.
    """
    from separation.core.statistics import compute_rate_difference, format_difference
    from separation.hardware.part import find_part
    from separation.policies.runtime.policy_file import Policy
    from separation.registry import DEFAULT_TASK, find_task
    from separation.trials.record import GROUND_TRUTH_LABEL

    if episodes is not None and not 1 <= episodes <= MAX_EPISODES:
        raise ConfigError(f"--episodes is {episodes}. Give a number from 1 to {MAX_EPISODES}.")
    if seed < 0:
        raise ConfigError(f"--seed is {seed}. Give 0 or more.")
    policies = policies or (find_task(DEFAULT_TASK).default_policy,)
    baseline, *candidates = loaded_policies = [Policy(name) for name in policies]
    task = find_task(baseline.meta.task)
    if part and "part" not in task.evaluation_options:
        raise ConfigError(f"The task {task.name} has no choice of parts. Leave out --part.")
    task_options = {"part": find_part(part)} if part else {}
    for candidate in candidates:
        _check_same_task(baseline, candidate)
        task.check_comparable(baseline, candidate, **task_options)
        _check_same_targets(baseline, candidate, target)
    profile_options = {"profile": profile} if profile and task.load_profile_ranges(profile) else {}

    results: list[dict[str, Any]] = [
        {"policy": name, "sha256": policy.sha256, "seed": seed}
        | {"uses_ground_truth": policy.meta.needs_truth}
        | task.evaluate(policy, episodes, seed, target, **task_options, **profile_options)
        for name, policy in zip(policies, loaded_policies, strict=True)
    ]
    for result in results[1:]:
        result["difference"] = compute_rate_difference(result, results[0])
    if json:
        print(dumps(results[0] | ({"compared": results[1:]} if candidates else {})))
        return
    for result in results:
        label = result["policy"] + (f", on a {result['part']}" if part else "")
        label += f", in the profile {profile}" if profile else ""
        print(label + (f" ({GROUND_TRUTH_LABEL})" if result["uses_ground_truth"] else ""))
        print_table(task.format_evaluation_table(result))
        if "difference" in result:
            print(f"Success against {policies[0]}: {format_difference(result['difference'])}")
        print()


def _check_same_task(first: "Policy", second: "Policy") -> None:
    if second.meta.task != first.meta.task:
        raise ConfigError(
            f"{first.path} is for the task {first.meta.task}, and {second.path} for "
            f"{second.meta.task}. Compare policies of one task."
        )


def _check_same_targets(first: "Policy", second: "Policy", target: int | None) -> None:
    if target is not None:
        second.check_target(target)
    elif second.meta.targets != first.meta.targets:
        raise ConfigError(f"{first.path} and {second.path} differ in their targets. Give --target.")
