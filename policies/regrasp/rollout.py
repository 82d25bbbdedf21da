"""Run a policy in the vectorised re-grasp environment, for training and for evaluation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from separation.hardware.lift import APPLIED_GRIP, SHEAR_SAMPLES
from separation.hardware.signals import Array, Signals
from separation.policies.runtime.metadata import ACTION, ActionScaling
from separation.sim_bridge.regrasp.vector_env import Attempt, RegraspEnvConfig, RegraspVectorEnv

PolicyFunction = Callable[[Mapping[str, Array], Array], tuple[Signals, Array]]
"""Maps inputs and a state to outputs and the next state, like `Policy.step`."""
StopRule = Callable[[Attempt, Signals], Array]
"""Maps a lift and the policy's outputs to a mask of the episodes to end."""


@dataclass(frozen=True)
class Transition:
    """One lift in every environment."""

    episode_ids: Array
    attempt: Attempt
    state: Array
    """The policy's recurrent state before this lift."""
    outputs: Signals
    done: Array


def create_action_scaling(env_config: RegraspEnvConfig) -> ActionScaling:
    """Return the scaling from an action to a change of grip position (m) and force (N)."""
    return ActionScaling(scale=tuple(env_config.max_grip_change), offset=(0.0, 0.0))


def get_policy_inputs(attempt: Attempt) -> Signals:
    return {SHEAR_SAMPLES: attempt.shear_m, APPLIED_GRIP: attempt.grip.astype(np.float32)}


def stop_on_true_stability(attempt: Attempt, outputs: Signals) -> Array:
    """Apply the paper's `StopRule`, which needs the simulator's ground truth."""
    return attempt.stable


def iterate_transitions(
    env: RegraspVectorEnv,
    policy: PolicyFunction,
    state_size: int,
    scaling: ActionScaling,
    stop_rule: StopRule,
) -> Iterator[Transition]:
    """Yield transitions indefinitely. An environment is reset as soon as its episode ends."""
    state = np.zeros((env.num_envs, state_size), np.float32)
    while True:
        attempt = env.run_attempt()
        outputs, next_state = policy(get_policy_inputs(attempt), state)
        done = stop_rule(attempt, outputs) | attempt.is_last
        yield Transition(env.episode_indices.copy(), attempt, state, outputs, done)
        env.shift_grips(scaling.scale_action(outputs[ACTION]))
        env.reset_envs(done)
        state = np.where(done[:, None], np.float32(0), next_state)
