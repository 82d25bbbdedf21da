"""Simulated grasps for evaluating orders, and measurement of a policy's verdict rates."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from platformdirs import user_cache_path

from separation.core.errors import ConfigError, StorageError
from separation.core.files import write_atomically
from separation.hardware.grasp import GRASP_S, SEPARATE_S
from separation.hardware.signals import TICK_S, Array, Signals
from separation.policies.pellets.controller import compute_opening_step_rad, compute_time_scale
from separation.policies.pellets.episodes import (
    PolicyAdapter,
    create_simulation_config,
    run_episodes,
)
from separation.policies.pellets.verdict import Rates, Thresholds
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import (
    SPLIT_SIZES,
    Split,
    get_grasp_cache_path,
    load_grasps,
)
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, PelletVectorEnv

RATE_EPISODES = 500
"""Episodes per target, to measure the rates of a policy file that stores none."""
RATES_VERSION = 1


@dataclass(frozen=True)
class GraspOutcomes:
    """The results of simulated grasps. Each field has the shape (grasps,)."""

    verdicts: Array
    successes: Array
    held_counts: Array
    """Parts that fall when the hand opens, including loose ones; -1 if the simulation diverged."""
    durations_s: Array
    """Time from the start of closing until the hand is open again."""


class _HoldRecorder(PolicyAdapter):
    """Policy adapter that records the held count and the opening time at each episode's end."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.held_counts: list[int] = []
        self.opening_ticks: list[float] = []

    def __call__(self, env: PelletVectorEnv, readings: Signals) -> tuple[Array, Array | None]:
        if env.tick == EPISODE_TICKS:
            self.held_counts += env.contacts.held.sum(axis=1).tolist()
            to_open_rad = np.abs(env.applied_rad - env.hand.grasp.open_rad).max(axis=1)
            self.opening_ticks += np.ceil(to_open_rad / compute_opening_step_rad(env.hand)).tolist()
        return super().__call__(env, readings)


def simulate_grasps(
    policy: Policy, target: int, split: Split, seed: int, indices: range
) -> GraspOutcomes:
    """Run `policy` on the grasps at `indices` of `split`.

    Disjoint `indices` give different grasps and independent noise.
    """
    sim_config = create_simulation_config(policy)
    grasps = load_grasps(split, seed, indices.stop, 0, sim_config)[indices.start :]
    key = (list(SPLIT_SIZES).index(split), seed, indices.start, target)
    noise_seed = int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])
    recorder, goals = _HoldRecorder(policy), np.full(len(indices), target)
    results = run_episodes(
        f"target {target}", recorder, grasps, goals, noise_seed, None, sim_config
    )
    grasp_and_separate_s = compute_time_scale(sim_config.scene.hand) * GRASP_S + SEPARATE_S
    return GraspOutcomes(
        verdicts=Thresholds.from_policy(policy.meta, target).classify_probabilities(
            results.count_probabilities[:, target]
        ),
        successes=results.count == target,
        held_counts=np.where(results.diverged, -1, recorder.held_counts),
        # Add two ticks: one for the hold phase and one for the trial's end.
        durations_s=grasp_and_separate_s + TICK_S * (np.array(recorder.opening_ticks) + 2),
    )


def measure_rates(policy: Policy, target: int) -> Rates:
    """Return the policy's verdict rates for `target`, cached in the user's cache directory.

    They are measured on training grasps, which are disjoint from those that evaluate orders.
    """
    grasp_cache_path = get_grasp_cache_path("training", 0, create_simulation_config(policy))
    simulator = grasp_cache_path.stem.rpartition("-")[2]
    name = f"rates-{RATES_VERSION}-{policy.sha256[:16]}-{simulator}-{target}-{RATE_EPISODES}.json"
    path = user_cache_path("separation") / name
    with suppress(OSError, ValueError, ConfigError):
        return Rates.parse(json.loads(path.read_bytes()), str(path))
    logging.getLogger(__name__).warning(
        "%s stores no rates. Measuring them once for target %d.", policy.name, target
    )
    outcomes = simulate_grasps(policy, target, "training", 0, range(RATE_EPISODES))
    rates = Rates.from_verdicts(outcomes.verdicts, outcomes.successes)
    with suppress(StorageError):  # The cache is optional.
        write_atomically(path, rates.model_dump_json().encode())
    return rates
