"""Collect a batch of training episodes, with the privileged state and the reward terms."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from separation.hardware.robot_config import HandConfig
from separation.hardware.signals import Array, Signals
from separation.policies.pellets.controller import GOAL, integrate_action
from separation.policies.pellets.privileged import (
    compute_observability,
    compute_privileged_state,
    compute_verified_count,
)
from separation.policies.runtime.metadata import ActionScaling
from separation.policies.training.algorithm import Tensors
from separation.sim_bridge.pellets.grasps import Grasps
from separation.sim_bridge.pellets.model import NOMINAL
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS, PelletVectorEnv

PolicyFunction = Callable[[Tensors, Tensors | None], Tensors]
"""Maps an observation and its own previous output to at least `action`, `action_scale` (the factor
with which the action is executed) and `truncate` (a mask of the episodes to end)."""
TARGET_PROBABILITIES = (0.24, 0.32, 0.44)
"""Sampling probability of each target count. Larger counts are harder, so they are more likely."""


def create_action_scaling(hand: HandConfig = NOMINAL.scene.hand) -> ActionScaling:
    """Return the scaling under which an action of 1 moves a joint setpoint at the speed limit."""
    joint_count = len(hand.joint_names)
    return ActionScaling(
        scale=(hand.limits.max_step_rad,) * joint_count, offset=(0.0,) * joint_count
    )


@dataclass(frozen=True)
class Rollout:
    tensors: Tensors
    """The rollout entries, each (ticks, episodes, ...), with the masks that `Algorithm` describes.
    An episode terminates when it holds fewer pellets than its target count."""
    target_counts: Array
    successes: Array
    """Whether each episode held its target count on its last tick."""
    diverged_count: int

    @property
    def step_count(self) -> int:
        return int(self.tensors["observation_mask"].sum())


@torch.no_grad()
def collect_rollout(
    env: PelletVectorEnv,
    grasps: Grasps,
    policy: PolicyFunction,
    generators: list[np.random.Generator],
    episode_ticks: int,
    device: torch.device,
    spare_ticks: Array | int = 0,
    target_choices: tuple[int, ...] = TARGET_COUNTS,
) -> Rollout:
    """Run one episode of at most `episode_ticks` in each environment of `env`.

    Each generator determines one episode's grasp, target count and domain randomisation. During
    an episode's first `spare_ticks`, its goal is one pellet above its target count.
    """
    scaling = create_action_scaling(env.hand)
    initial_grasps = grasps[np.array([generator.integers(len(grasps)) for generator in generators])]
    weights = np.array(
        [TARGET_PROBABILITIES[TARGET_COUNTS.index(count)] for count in target_choices]
    )
    target_counts = np.array(
        [generator.choice(target_choices, p=weights / weights.sum()) for generator in generators]
    )
    readings = env.reset(initial_grasps, target_counts, generators)
    records, output = defaultdict(list), None
    running = np.ones(env.plant.num_envs, bool)

    def convert_to_tensors(arrays: Signals) -> Tensors:
        return {name: torch.as_tensor(values, device=device) for name, values in arrays.items()}

    while env.tick < episode_ticks and running.any():
        count = env.contacts.held.sum(axis=1)
        # Below the target count, the teacher's goal is to keep the remaining pellets.
        scheduled_goals = target_counts + (env.tick < spare_ticks)
        goals = np.where(count < target_counts, count.clip(1), scheduled_goals)
        observation = convert_to_tensors(
            _build_observation(env, readings, goals, episode_ticks)
            | {"observation_mask": running, "not_terminated": running & env.active}
            | {"count": count, "surplus": count > goals}
        )
        output = policy(observation, output)
        running = running & ~output["truncate"].cpu().numpy()
        action_mask = running & env.active
        action = output["action_scale"] * output["action"].clamp(-1, 1)
        command_rad = integrate_action(scaling, env.applied_rad, action.cpu().numpy())
        readings, _ = env.step(command_rad, running)
        running = running & ~env.plant.diverged
        reward_terms = _compute_reward_terms(env, count, goals, episode_ticks)
        transition = convert_to_tensors(reward_terms | {"action_mask": action_mask})
        for name, values in (observation | output | transition).items():
            records[name].append(values)
    tensors = {name: torch.stack(values) for name, values in records.items()}
    return Rollout(tensors, target_counts, env.compute_successes(), int(env.plant.diverged.sum()))


def _build_observation(
    env: PelletVectorEnv, readings: Signals, goals: Array, episode_ticks: int
) -> Signals:
    """Return the sensor readings, the time, the privileged state and the estimators' labels."""
    tick, contacts = np.full((env.plant.num_envs, 1), env.tick), env.contacts
    inputs = readings | {
        GOAL: env.target_counts[:, None],
        "tick": tick,
        "time": tick / episode_ticks,
        "contact_points_m": contacts.points_m,
        "contact_forces_n": contacts.force_n * contacts.on_face,
    }
    observation = {name: values.astype(np.float32) for name, values in inputs.items()}
    labels = {
        "map": contacts.compute_contact_map(),
        "verified_count": compute_verified_count(contacts, env.target_counts),
    }
    return observation | compute_privileged_state(env, goals) | labels


def _compute_reward_terms(
    env: PelletVectorEnv, previous_count: Array, goals: Array, episode_ticks: int
) -> Signals:
    """Return the reward terms of the last step, under the keys that docs/training.md lists."""
    count = env.contacts.held.sum(axis=1)
    terms = {
        "right_count": env.active & env.contacts.has_exact_count(goals),
        "early": (count < goals) & (previous_count >= goals) & env.active,
        "strayed": np.square(env.applied_rad - env.hand.grasp.squeeze_rad).sum(axis=1),
        "felt": compute_observability(env.contacts) * env.active,
        # The decrease in count error; negative if a drop takes the count below the goal.
        "dropped": np.abs(previous_count - goals) - np.abs(count - goals),
        "success": env.compute_successes() & (env.tick == episode_ticks),
    }
    return {name: values.astype(np.float32) for name, values in terms.items()}
