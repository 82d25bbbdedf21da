"""Export the baseline's frame stack, estimator and actor as one policy file."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from separation.hardware.signals import Array, Signals
from separation.policies.pellets.baseline.config import PaperRecipe
from separation.policies.pellets.baseline.curves import CURVE_SETTING, Curve, downsample_curve
from separation.policies.pellets.baseline.environment import PelletVecEnv
from separation.policies.pellets.baseline.networks import ObservationEncoder
from separation.policies.pellets.controller import ESTIMATED_MAP
from separation.policies.pellets.rollout import create_action_scaling
from separation.policies.pellets.verdict import COUNT
from separation.policies.runtime.metadata import ACTION, Description
from separation.policies.runtime.policy_file import Policy
from separation.policies.training.export import export_policy
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS

SAMPLE_EPISODES = 64


class ExportedPolicy(nn.Module):
    """The exported graph. Returns the mean action, any estimates, and the next state."""

    def __init__(self, encoder: ObservationEncoder, actor: nn.Module) -> None:
        super().__init__()
        self.encoder, self.actor = encoder, actor

    # The exporter does not support *args. Without a tactile input, `fifth` is unused.
    def forward(
        self, joints: Tensor, setpoints: Tensor, third: Tensor, fourth: Tensor, fifth: Any = None
    ) -> tuple[Tensor, ...]:
        arguments = (joints, setpoints, third, fourth, fifth)
        *values, state = arguments[: len(self.encoder.input_names) + 1]
        readings = dict(zip(self.encoder.input_names, values, strict=True))
        actor_input, estimates, state = self.encoder(readings, state)
        return self.actor(actor_input), *estimates, state


def export_baseline(
    recipe: PaperRecipe,
    encoder: ObservationEncoder,
    policy: Any,
    curve: Curve,
    output_directory: Path,
) -> Policy:
    """Write the actor of Stable-Baselines3's `policy`, without its critic and its noise."""
    network = ExportedPolicy(encoder, nn.Sequential(policy.mlp_extractor.actor, policy.action_net))
    num_envs = min(recipe.environments, SAMPLE_EPISODES)
    env = PelletVecEnv(replace(recipe, episode_ticks=EPISODE_TICKS), encoder, num_envs)
    description = Description(
        task="pellets",
        summary=f"The paper's policy {recipe.space.symbol}, from {recipe.space.summary}",
        joint_names=env.simulator.hand.joint_names,
        targets=tuple(sorted(recipe.targets)),
        action=create_action_scaling(),
        state_layout=encoder.history.state_layout,
        settings={CURVE_SETTING: downsample_curve(curve)},
        recipe=asdict(recipe),
        seed=recipe.seed,
    )
    outputs = (ACTION, COUNT, ESTIMATED_MAP) if encoder.estimator else (ACTION,)
    path = output_directory / f"{recipe.name}.onnx"
    return export_policy(network, path, description, *_collect_samples(network, env), outputs)


@torch.no_grad()
def _collect_samples(network: ExportedPolicy, env: PelletVecEnv) -> tuple[Signals, Array]:
    """Run complete episodes on training grasps, and return the raw inputs and their states."""
    observation, readings, states = env.reset(), [], []
    for _ in range(EPISODE_TICKS):
        readings.append(env.readings)
        states.append(env.state.numpy().copy())
        action = network.actor(torch.from_numpy(observation[:, : network.encoder.output_size]))
        observation = np.asarray(env.step(action.numpy())[0])
    inputs = {name: np.concatenate([tick[name] for tick in readings]) for name in readings[0]}
    return inputs, np.concatenate(states)
