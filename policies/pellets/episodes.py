"""Run full-length evaluation episodes with a policy file or a random baseline."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from separation.hardware.signals import CONTACT_MAP, Array, Signals
from separation.policies.pellets.compatibility import get_trained_scene_config
from separation.policies.pellets.controller import GOAL, step_policy
from separation.policies.pellets.verdict import COUNT
from separation.policies.progress import create_progress_bar
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import Grasps, create_episode_generator
from separation.sim_bridge.pellets.model import MAX_PELLETS, NOMINAL, SimulationConfig
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, PelletVectorEnv

_MAX_NUM_ENVS = 500

PolicyFunction = Callable[[PelletVectorEnv, Signals], tuple[Array, Array | None]]
"""Maps the readings to joint commands, and count probabilities (envs, 13) or None."""


@dataclass(frozen=True)
class EpisodeResults:
    """The state of each episode after 5 s, one row per episode."""

    count: Array
    """Number of pellets held, or -1 if the count is ambiguous or the simulation diverged."""
    diverged: Array
    count_probabilities: Array
    """Shape (episodes, 13); NaN if the policy does not estimate the count."""
    count_accuracy: Array
    """Fraction of the ticks on which the most probable count was the true count."""


def create_simulation_config(policy: Policy) -> SimulationConfig:
    """Return the simulation config for the hand and part that `policy` was trained for."""
    return SimulationConfig(scene=get_trained_scene_config(policy))


def run_episodes(
    label: str,
    policy: PolicyFunction,
    grasps: Grasps,
    target_counts: Array,
    seed: int,
    randomisation: Randomisation | None = None,
    sim_config: SimulationConfig = NOMINAL,
    threads: int = 0,
) -> EpisodeResults:
    """Run one episode per row of `grasps` and `target_counts`, with the progress bar `label`."""
    batches = []
    with create_progress_bar(label, len(grasps) * EPISODE_TICKS, transient=True) as bar:
        for env_ids in np.array_split(np.arange(len(grasps)), -(-len(grasps) // _MAX_NUM_ENVS)):
            env = PelletVectorEnv(len(env_ids), randomisation, threads, sim_config)
            generators = [
                create_episode_generator("evaluation", seed, index) for index in env_ids.tolist()
            ]
            readings = env.reset(grasps[env_ids], target_counts[env_ids], generators)
            batches.append(_run_batch(env, policy, readings, bar))
    return EpisodeResults(*map(np.concatenate, zip(*batches, strict=True)))


def _run_batch(
    env: PelletVectorEnv, policy: PolicyFunction, readings: Signals, bar: tqdm
) -> tuple[Array, ...]:
    num_envs, is_count_correct = env.plant.num_envs, []
    while True:
        command_rad, probabilities = policy(env, readings)
        held_count = env.contacts.held.sum(axis=1)
        if probabilities is None:
            probabilities = np.full((num_envs, MAX_PELLETS + 1), np.nan)
        is_count_correct.append(probabilities.argmax(axis=1) == held_count)
        if env.tick == EPISODE_TICKS:
            count = np.where(
                env.contacts.has_exact_count(held_count) & ~env.plant.diverged, held_count, -1
            )
            return count, env.plant.diverged, probabilities, np.mean(is_count_correct, axis=0)
        readings, _ = env.step(command_rad, env_mask=np.ones(num_envs, bool))
        bar.update(num_envs)


class PolicyAdapter:
    """A `PolicyFunction` that runs a policy file. Its recurrent state is reset at tick 0."""

    def __init__(self, policy: Policy) -> None:
        self.estimates: Signals = {}
        """The policy's latest outputs, except the action."""
        self._policy = policy
        self._state = policy.initial_state()

    def __call__(self, env: PelletVectorEnv, readings: Signals) -> tuple[Array, Array | None]:
        metadata = self._policy.meta
        if env.tick == 0:
            self._state = self._policy.initial_state(env.plant.num_envs)
        joint_indices = [env.hand.joint_names.index(name) for name in metadata.joint_names]
        inputs = readings | {GOAL: env.target_counts[:, None]}
        if metadata.needs_truth:
            inputs[CONTACT_MAP] = env.contacts.compute_contact_map()
        command_rad, self.estimates, self._state = step_policy(
            self._policy, inputs, joint_indices, self._state
        )
        return command_rad, self.estimates.get(COUNT)


def create_random_policy(amplitude: float, generator: np.random.Generator) -> PolicyFunction:
    """Return a policy with uniform random actions within ±`amplitude`; 1 is the speed limit."""

    def compute_command(env: PelletVectorEnv, readings: Signals) -> tuple[Array, None]:
        max_step_rad = amplitude * env.hand.limits.max_step_rad
        actions = generator.uniform(-1, 1, env.applied_rad.shape)
        return env.applied_rad + max_step_rad * actions, None

    return compute_command
