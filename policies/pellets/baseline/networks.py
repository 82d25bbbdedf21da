"""The paper's observation stack, estimator, actor and asymmetric critic."""

from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from separation.hardware.signals import CONTACT_MAP, HAND_JOINTS, HAND_TARGET, SKIN_TAXELS
from separation.policies.pellets.baseline.config import EstimatorConfig, PaperRecipe
from separation.policies.pellets.controller import GOAL
from separation.policies.pellets.tactile_encoder import COUNT_CLASSES, MAP_CELLS
from separation.policies.training.layers import FrameStack, create_mlp
from separation.sim_bridge.pellets.model import load_bundled_hand
from separation.sim_bridge.pellets.skin import MAP_POINTS, TAXELS_PER_SIDE

POLICY_FRAME_COUNT, ESTIMATOR_FRAME_COUNT = 5, 20
TAXEL_KNEE_N = 0.06
TRAVEL_RAD, DIFFERENCE_RAD = 0.1, 0.05
"""Input scales: of a setpoint's distance from the squeeze pose, and of an angle difference."""
ACTIVATIONS = {"tanh": nn.Tanh, "swish": nn.SiLU}


class Estimator(nn.Module):
    """Shared layers with two heads, which return the count logits and the contact map logits."""

    def __init__(self, input_size: int, config: EstimatorConfig) -> None:
        super().__init__()
        width = config.width
        self.shared = nn.Sequential(create_mlp(input_size, width, width), nn.SiLU())
        self.count = create_mlp(width, config.count_width, COUNT_CLASSES)
        self.position = create_mlp(width, width, width, MAP_CELLS)
        # Start with a negative bias, because most cells of the contact map are empty.
        nn.init.constant_(self.position[-1].get_parameter("bias"), -3.0)

    def forward(self, stacked_frames: Tensor) -> tuple[Tensor, Tensor]:
        features = self.shared(stacked_frames)
        return self.count(features).float(), self.position(features).float()


class ObservationEncoder(nn.Module):
    """Converts raw readings to the actor's input, both in training and in the policy file."""

    squeeze_rad: Tensor
    targets: Tensor

    def __init__(self, recipe: PaperRecipe) -> None:
        super().__init__()
        space = recipe.space
        self.input_names = [HAND_JOINTS, HAND_TARGET, *filter(None, [space.tactile_signal]), GOAL]
        self.register_buffer("squeeze_rad", torch.tensor(load_bundled_hand().grasp.squeeze_rad))
        self.register_buffer("targets", torch.tensor(recipe.targets, dtype=torch.float32))
        self.joint_count = len(self.squeeze_rad)
        has_skin = space.tactile_signal == SKIN_TAXELS
        frame_size = 2 * self.joint_count + TAXELS_PER_SIDE**2 * has_skin
        frame_count = ESTIMATOR_FRAME_COUNT if space.has_estimator else POLICY_FRAME_COUNT
        self.history = FrameStack(frame_count, frame_size)
        self.output_size = POLICY_FRAME_COUNT * frame_size + len(recipe.targets)
        self.output_size += MAP_CELLS * (space.tactile_signal == CONTACT_MAP)
        self.estimator = None
        if space.has_estimator:
            self.estimator = Estimator(frame_count * frame_size, recipe.estimator)
            self.output_size += COUNT_CLASSES + MAP_CELLS

    def forward(
        self, readings: dict[str, Tensor], state: Tensor
    ) -> tuple[Tensor, list[Tensor], Tensor]:
        """Return the actor's input, the estimates (count, contact map) if any, and the state."""
        frame = [readings[HAND_JOINTS], readings[HAND_TARGET]]
        if SKIN_TAXELS in self.input_names:
            frame.append(torch.asinh(readings[SKIN_TAXELS].flatten(1) / TAXEL_KNEE_N) / 2)
        window, state = self.history(torch.cat(frame, dim=1), state)
        goal_one_hot = (readings[GOAL] == self.targets).float()
        parts = [self._scale_window(window[:, -POLICY_FRAME_COUNT:]), goal_one_hot]
        if CONTACT_MAP in self.input_names:
            parts.append(readings[CONTACT_MAP].flatten(1))
        estimates = []
        if self.estimator:
            count_logits, map_logits = self.estimator(self._scale_window(window))
            contact_map = map_logits.sigmoid().unflatten(1, (MAP_POINTS, MAP_POINTS))
            estimates = [count_logits.softmax(1), contact_map]
        parts += [estimate.flatten(1) for estimate in estimates]
        return torch.cat(parts, 1), estimates, state

    def compute_estimator_input(self, state: Tensor) -> Tensor:
        """Return the estimator's input on the tick that produced `state`."""
        return self._scale_window(state[:, 1:].unflatten(1, (self.history.frame_count, -1)))

    def _scale_window(self, window: Tensor) -> Tensor:
        """Flatten `window` and scale it to about unit size, with angles as differences."""
        joints = window[..., : self.joint_count]
        setpoints = window[..., self.joint_count : 2 * self.joint_count]
        parts = [
            (setpoints[:, -1] - self.squeeze_rad) / TRAVEL_RAD,
            (setpoints[:, 1:] - setpoints[:, :-1]) / DIFFERENCE_RAD,
            (joints - setpoints) / DIFFERENCE_RAD,
        ]
        if SKIN_TAXELS in self.input_names:
            parts.append(window[..., 2 * self.joint_count :])
        return torch.cat([part.flatten(1) for part in parts], dim=1)


class ActorCriticLayers(nn.Module):
    """Hidden layers of the actor, which reads a prefix of the observation, and of the critic."""

    def __init__(self, actor_input_size: int, critic_input_size: int, recipe: PaperRecipe) -> None:
        super().__init__()
        width, activation = recipe.width, ACTIVATIONS[recipe.activation]
        self.actor_input_size, self._use_bfloat16 = actor_input_size, recipe.bfloat16
        self.latent_dim_pi = self.latent_dim_vf = width
        self.actor, self.critic = (
            nn.Sequential(
                nn.Linear(input_size, width), activation(), nn.Linear(width, width), activation()
            )
            for input_size in (actor_input_size, critic_input_size)
        )

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(observation), self.forward_critic(observation)

    def forward_actor(self, observation: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=self._use_bfloat16):
            return self.actor(observation[:, : self.actor_input_size]).float()

    def forward_critic(self, observation: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=self._use_bfloat16):
            return self.critic(observation).float()


class AsymmetricPolicy(ActorCriticPolicy):
    def __init__(self, *arguments: Any, layers: ActorCriticLayers, **options: Any) -> None:
        self._get_layers = lambda: layers  # Modules cannot be assigned before super().__init__.
        super().__init__(*arguments, **options)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = self._get_layers()  # type: ignore[assignment]
