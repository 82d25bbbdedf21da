"""Train and export a re-grasp recipe."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from separation.hardware.signals import Array, Signals
from separation.policies.regrasp.baseline.train import train_actor
from separation.policies.regrasp.compatibility import STABLE
from separation.policies.regrasp.config import PaperRecipe, RegraspRecipe
from separation.policies.regrasp.export import export_network
from separation.policies.regrasp.networks import (
    FEATURE_SIZE,
    MIRROR_SIGNS,
    ActorWithClassifier,
    RegraspNetwork,
    run_network,
)
from separation.policies.regrasp.objective import ACCEPT_PROBABILITY, Objective
from separation.policies.regrasp.replay_buffer import LABEL_NAMES, ReplayBuffer
from separation.policies.regrasp.rollout import (
    Transition,
    create_action_scaling,
    get_policy_inputs,
    iterate_transitions,
)
from separation.policies.runtime.metadata import ACTION
from separation.policies.runtime.policy_file import Policy
from separation.policies.training.checkpoints import CheckpointFile, Progress
from separation.policies.training.optimiser import Optimiser, OptimiserConfig
from separation.policies.training.runner import IterationResult, Trainer, run_training
from separation.sim_bridge.regrasp.scenes import TRAINING, find_scene
from separation.sim_bridge.regrasp.vector_env import Attempt, RegraspVectorEnv

NUM_ENVS = 128
LIFTS_PER_ITERATION = 12
"""Lifts per environment in each iteration, which exceeds the length of any episode."""
BATCH_EPISODES = 192
LEARNING_RATES = (5e-3, 1.5e-3)
"""Initial learning rate of each of the two stages. It decays linearly to 0 within the stage."""
OPTIMISER_CONFIG = OptimiserConfig(
    muon_momentum=0.95, muon_weight_decay=0.03, adam_weight_decay=0.03, max_gradient_norm=2.0
)
EXPLORATION_PROBABILITY = 0.25
EXPLORATION_STD = (0.02, 0.15)
"""Standard deviation of the noise on an action's position and force."""


def train(recipe: RegraspRecipe, output_directory: Path) -> Policy:
    """Train `recipe`, resuming from any checkpoints in `output_directory`, and export it there."""
    actor = train_actor(recipe, output_directory) if isinstance(recipe, PaperRecipe) else None
    torch.set_num_threads(1)
    torch.manual_seed(recipe.seed)
    trainer = RegraspTrainer(recipe, output_directory, actor)
    samples = trainer.collect_transitions(run_training(trainer))
    return export_network(trainer.network, actor, recipe, samples, output_directory)


class RegraspTrainer(Trainer):
    """Alternates between collecting episodes and fitting the network to the replay buffer.

    If `actor` is given, it selects the grips, and the network learns only to estimate and classify.
    """

    def __init__(
        self, recipe: RegraspRecipe, output_directory: Path, actor: nn.Module | None = None
    ) -> None:
        self._recipe, self._env_config = recipe, recipe.create_env_config()
        self._schedule = _create_schedule(recipe)
        self.name = recipe.name
        self.total_steps = len(self._schedule) * NUM_ENVS * LIFTS_PER_ITERATION
        settings = asdict(recipe) | self._env_config.model_dump()
        del settings["stable_above"]  # Only the export uses it, so it can change after training.
        self.checkpoint_file = CheckpointFile(output_directory / f"{recipe.name}.pt", settings)

        self.network = RegraspNetwork(self._env_config, recipe.width)
        self._policy = ActorWithClassifier(actor, self.network) if actor else self.network
        scene = find_scene(self._env_config.scene)
        cost_per_n = recipe.excess_cost / float(np.ptp(scene.matched_force_n))
        self._objective = Objective(
            self.network, self._env_config.law, cost_per_n, scene.reach_m, actor is None
        )
        # On the hidden layers, Muon reaches a lower loss than AdamW in the same CPU time.
        matrices = {p for p in self.network.parameters() if p.ndim == 2 and len(p) >= recipe.width}
        self._optimiser = Optimiser(
            (self._objective.parameters(), 1.0),
            config=OPTIMISER_CONFIG,
            uses_muon=matrices.__contains__,
        )
        self.replay_buffer = ReplayBuffer()
        self._transitions: Iterator[Transition] | None = None
        self._open_episodes: list[list[Tensor]] = [[] for _ in range(NUM_ENVS)]

    def is_finished(self, progress: Progress) -> bool:
        return progress.iteration >= len(self._schedule)

    def collect_transitions(self, progress: Progress) -> list[Transition]:
        """Run the environments for one iteration, with exploration noise."""
        if self._transitions is None:
            self._transitions = self._start_exploration(first_episode=progress.step_count)
        return list(itertools.islice(self._transitions, LIFTS_PER_ITERATION))

    def run_iteration(self, progress: Progress) -> IterationResult:
        self._store_episodes(self.collect_transitions(progress))
        if progress.iteration == 0:
            features = self.replay_buffer.rows[:, :FEATURE_SIZE]
            self.network.normaliser.fit(torch.cat([features, features * MIRROR_SIGNS]))
        self._optimiser.learning_rate_scale, penalise_drag = self._schedule[progress.iteration]
        step_count = NUM_ENVS * LIFTS_PER_ITERATION
        remaining_rows = self._recipe.replays * step_count
        while remaining_rows > 0:
            rows, batch_sizes = self.replay_buffer.sample_episodes(BATCH_EPISODES)
            losses = self._objective.compute_losses(rows, batch_sizes, penalise_drag)
            self._optimiser.step(losses.values())
            remaining_rows -= len(rows)
        return IterationResult(step_count, {name: loss.item() for name, loss in losses.items()})

    def state_dict(self) -> dict[str, Any]:
        return {
            "objective": self._objective.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "rows": self.replay_buffer.rows,
            "lengths": self.replay_buffer.lengths,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._objective.load_state_dict(state["objective"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.replay_buffer.add_episodes(list(state["rows"].split(state["lengths"].tolist())))

    def _start_exploration(self, first_episode: int) -> Iterator[Transition]:
        recipe, config = self._recipe, self._env_config
        generator = np.random.default_rng([recipe.seed, first_episode])

        def select_actions(inputs: Mapping[str, Array], state: Array) -> tuple[Signals, Array]:
            outputs, state = run_network(self._policy, inputs, state)
            explores = generator.random((NUM_ENVS, 1)) < EXPLORATION_PROBABILITY
            outputs[ACTION] += explores * generator.normal(0, EXPLORATION_STD, (NUM_ENVS, 2))
            return outputs, state

        def should_stop(attempt: Attempt, outputs: Signals) -> Array:
            # Also end 30 % of stable grasps at random: an untrained classifier accepts none.
            accepted = outputs[STABLE][:, 0] > ACCEPT_PROBABILITY
            return attempt.stable & (accepted | (generator.random(NUM_ENVS) < 0.3))

        env = RegraspVectorEnv(config, NUM_ENVS, TRAINING, recipe.seed, first_episode=first_episode)
        scaling = create_action_scaling(config)
        return iterate_transitions(env, select_actions, recipe.width, scaling, should_stop)

    def _store_episodes(self, transitions: list[Transition]) -> None:
        """Add the episodes that end within `transitions` to the replay buffer, unless diverged."""
        episodes = []
        for transition in transitions:
            attempt = transition.attempt
            inputs = map(torch.tensor, get_policy_inputs(attempt).values())
            labels = np.stack([getattr(attempt, name) for name in LABEL_NAMES], axis=1)
            rows = torch.cat(
                [self.network.compute_features(*inputs), torch.tensor(labels).float()], dim=1
            )
            for env_id, row in enumerate(rows):
                self._open_episodes[env_id].append(row)
                if transition.done[env_id]:
                    if not attempt.diverged[env_id]:
                        episodes.append(torch.stack(self._open_episodes[env_id]))
                    self._open_episodes[env_id] = []
        self.replay_buffer.add_episodes(episodes)


def _create_schedule(recipe: RegraspRecipe) -> list[tuple[float, bool]]:
    """Return each iteration's learning rate, and whether it penalises dragging the bar."""
    schedule = []
    for stage, attempts in enumerate((recipe.attempts, recipe.careful_attempts)):
        count = math.ceil(attempts / (NUM_ENVS * LIFTS_PER_ITERATION))
        schedule += [(LEARNING_RATES[stage] * (1 - i / count), stage == 1) for i in range(count)]
    return schedule
