"""Evaluate a policy file for the study: success, the estimator's losses, and an example episode."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from separation.core.files import write_atomically
from separation.core.statistics import summarise_successes
from separation.hardware.signals import Array, Signals
from separation.policies.pellets.controller import ESTIMATED_MAP
from separation.policies.pellets.episodes import PolicyAdapter, run_episodes
from separation.policies.pellets.verdict import COUNT
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import get_grasp_cache_path, load_grasps
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, PelletVectorEnv

VERSION = 1
ESTIMATOR_TARGET = 2
"""The only target count for which the paper evaluates its estimator."""
EXAMPLE_TICKS = (0, 4, 8, 14, 25, EPISODE_TICKS)
_MIN_PROBABILITY = 1e-7


def evaluate_policy(
    policy: Policy, episodes: int, seed: int, cache_directory: Path
) -> dict[str, Any]:
    """Run `episodes` per target count, as `separation evaluate` does, and cache the result."""
    # Key the result by the grasp file's name, which depends on seed, physics and randomisation.
    path = (
        cache_directory
        / f"{policy.sha256[:16]}-{episodes}-{get_grasp_cache_path('evaluation', seed).stem}.json"
    )
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (stored := json.loads(path.read_text()))["version"] == VERSION:
            return stored

    target_counts, recorder = np.tile(policy.meta.targets, episodes), RecordingPolicy(policy)
    grasps = load_grasps("evaluation", seed, len(target_counts), threads=0)
    successes = (
        run_episodes(policy.name, recorder, grasps, target_counts, seed).count == target_counts
    )
    result: dict[str, Any] = {"version": VERSION, "sha256": policy.sha256, "targets": {}}
    for target_count in policy.meta.targets:
        target_successes = successes[target_counts == target_count]
        result["targets"][str(target_count)] = summarise_successes(target_successes) | {
            "successes": target_successes.tolist()
        }
    if recorder.losses:
        means = np.concatenate(recorder.losses).mean(axis=0).tolist()
        names = ("position_loss", "count_loss", "count_accuracy")
        result["estimator"] = dict(zip(names, means, strict=True))
        result["example"] = recorder.select_example(successes, target_counts)
    write_atomically(path, json.dumps(result).encode())
    return result


def compute_estimator_metrics(
    probabilities: Array, estimated_map: Array, count: Array, true_map: Array
) -> Array:
    """Return each row's position loss, count loss, and whether its argmax count is correct."""
    estimated_map = estimated_map.astype(float).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    truth = true_map.clip(max=1)
    position_loss = -(truth * np.log(estimated_map) + (1 - truth) * np.log1p(-estimated_map)).mean(
        axis=(1, 2)
    )
    count_loss = -np.log(probabilities[np.arange(len(count)), count].clip(_MIN_PROBABILITY))
    return np.stack([position_loss, count_loss, probabilities.argmax(axis=1) == count], axis=1)


class RecordingPolicy(PolicyAdapter):
    """Runs a policy file, and records its estimates and the ground truth."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.losses: list[Array] = []
        self._frames: dict[int, list[Signals]] = {tick: [] for tick in EXAMPLE_TICKS}

    def __call__(self, env: PelletVectorEnv, readings: Signals) -> tuple[Array, Array | None]:
        result = super().__call__(env, readings)
        has_estimator = {COUNT, ESTIMATED_MAP} <= self.estimates.keys()
        if has_estimator and ESTIMATOR_TARGET in self._policy.meta.targets:
            probabilities, estimated_map = self.estimates[COUNT], self.estimates[ESTIMATED_MAP]
            count, true_map = env.contacts.held.sum(axis=1), env.contacts.compute_contact_map()
            # As in the paper, exclude the ticks after the count falls below the target.
            rows = env.active & (env.target_counts == ESTIMATOR_TARGET)
            self.losses.append(
                compute_estimator_metrics(probabilities, estimated_map, count, true_map)[rows]
            )
            if env.tick in self._frames:
                frame = {"true": true_map, "estimated": estimated_map, "true_count": count}
                self._frames[env.tick].append(
                    frame | {"estimated_count": probabilities.argmax(axis=1)}
                )
        return result

    def select_example(self, successes: Array, target_counts: Array) -> list[dict[str, Any]]:
        """Return frames of the first success for `ESTIMATOR_TARGET`, or else its first episode."""
        row = np.argmax((target_counts == ESTIMATOR_TARGET) * (1 + successes))
        return [
            {"tick": tick}
            | {
                name: np.concatenate([chunk[name] for chunk in chunks])[row].tolist()
                for name in chunks[0]
            }
            for tick, chunks in self._frames.items()
        ]
