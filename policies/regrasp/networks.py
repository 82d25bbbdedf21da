"""A recurrent network that estimates the load, classifies stability and selects the next grip."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from separation.hardware.lift import SAMPLES
from separation.hardware.signals import Array, Signals
from separation.policies.regrasp.compatibility import CENTRE_OF_MASS, STABLE, WEIGHT
from separation.policies.runtime.metadata import ACTION
from separation.policies.training.layers import Normaliser, create_mlp
from separation.sim_bridge.regrasp.gel import MARKER_COLS, MARKER_ROWS
from separation.sim_bridge.regrasp.vector_env import RegraspEnvConfig

_POWERS = [(along, down) for along in range(3) for down in range(3 - along)]
"""Exponents of a quadratic surface. Projecting the shear field on it averages out marker noise."""
MODE_COUNT = 2 * len(_POWERS)
FEATURE_SIZE = (SAMPLES - 1) * MODE_COUNT + 3
_MODE_SIGNS = [(-1.0) ** (along + flips) for along, _ in _POWERS for flips in (1, 0)]
MIRROR_SIGNS = torch.tensor([*_MODE_SIGNS * (SAMPLES - 1), 1.0, -1.0, 1.0])
"""Multiplies a lift's features to give those of its mirror image about the bar's centre."""
OFFSET_SCALE_M = 0.005
"""Scale of the centre of mass offset, which is OFFSET_SCALE_M * sinh(output). sinh gives fine
resolution near the pads, and a long range."""
MAX_AIM_OFFSET_M = 0.004
"""Largest learnt offset of the next grip from the estimated centre of mass."""
DETOURS_M = torch.tensor([0.0, 0.002, 0.004, 0.007, 0.011])
"""Candidate detours: extra grip offsets past the centre of mass, away from the bar's centre. A
failed lift beyond the centre of mass leaves the bar's long end on the table. A failed lift on the
other side raises the long end, which displaces the bar."""
MIN_DISPLACEMENT_M = 1.2e-5
"""Mean downward marker displacement that a stable grasp needs: half that of the lightest load."""


def _compute_mode_basis() -> Tensor:
    down, along = np.meshgrid(
        np.linspace(-1, 1, MARKER_ROWS), np.linspace(-1, 1, MARKER_COLS), indexing="ij"
    )
    surfaces = np.stack([(along**a * down**d).ravel() for a, d in _POWERS], axis=1)
    return torch.tensor(np.kron(np.linalg.qr(surfaces).Q, np.eye(2)), dtype=torch.float32)


class Prediction(NamedTuple):
    centre_of_mass_m: Tensor
    weight_n: Tensor
    min_force_n: Tensor
    aim: Tensor
    """Offset of the next grip from the centre of mass, before tanh and MAX_AIM_OFFSET_M."""
    next_force_n: Tensor
    stable_logit: Tensor
    detour_costs: Tensor
    """Cost of each offset in DETOURS_M relative to no offset, in re-grasps."""
    is_beyond_centre: Tensor
    """Whether this grip was beyond the centre of mass. If so, the next one gets no detour."""

    @property
    def candidate_positions_m(self) -> Tensor:
        """The next grip position for each offset in DETOURS_M."""
        centre_m = self.centre_of_mass_m.detach()[:, None]
        return centre_m + MAX_AIM_OFFSET_M * self.aim.tanh()[:, None] + centre_m.sign() * DETOURS_M

    @property
    def next_position_m(self) -> Tensor:
        detour = torch.where(self.is_beyond_centre, 0, self.detour_costs.argmin(1))
        return self.candidate_positions_m.gather(1, detour[:, None])[:, 0]


class RegraspNetwork(nn.Module):
    """Grips near the estimated centre of mass, with the minimum force plus a learnt margin."""

    output_names: tuple[str, ...] = (ACTION, STABLE, CENTRE_OF_MASS, WEIGHT)
    basis: Tensor
    largest_change: Tensor

    def __init__(self, env_config: RegraspEnvConfig, width: int) -> None:
        super().__init__()
        self.width, self._force_n = width, float(np.mean(env_config.law.force_range_n))
        self.register_buffer("basis", _compute_mode_basis())
        self.register_buffer("largest_change", torch.tensor(env_config.max_grip_change).float())
        self.normaliser = Normaliser(FEATURE_SIZE)
        self.encoder = create_mlp(FEATURE_SIZE, width, width, width)
        self.memory = nn.GRUCell(width, width)
        self.heads = create_mlp(2 * width, width, width, 6)
        self.detours = create_mlp(2 * width, width // 2, len(DETOURS_M) - 1)
        for parameter in self.detours[-1].parameters():
            nn.init.zeros_(parameter)

    def compute_features(self, shear_m: Tensor, grip: Tensor) -> Tensor:
        """Return the shear field's normalised modes, its log magnitude, and the grip.

        Shape and magnitude are separate because gel gain and stiffness affect only the magnitude.
        """
        # Subtract the first frame, because squeezing alone moves a real gel's markers.
        modes_mm = 1e3 * (shear_m[:, 1:] - shear_m[:, :1]).flatten(2) @ self.basis
        modes_mm = modes_mm.flatten(1)
        magnitude_mm = (modes_mm.square().mean(1, keepdim=True) + 1e-6).sqrt()
        return torch.cat([modes_mm / magnitude_mm, magnitude_mm.log(), grip], dim=1)

    def embed_features(self, features: Tensor) -> Tensor:
        return self.encoder(self.normaliser(features))

    def predict(self, embedding: Tensor, memory: Tensor, position_m: Tensor) -> Prediction:
        head_input = torch.cat([embedding, memory], 1)
        offset, weight, min_force, aim, margin, stable = self.heads(head_input).unbind(1)
        offset = offset.clamp(-5, 5)
        centre_m = position_m + OFFSET_SCALE_M * (offset.exp() - (-offset).exp()) / 2
        outside_m = (position_m - centre_m) * centre_m.sign()
        min_force_n = self._force_n * (1 + 0.3 * min_force)
        margin_n = self._force_n * 0.15 * (1 + margin.clamp(max=30).exp()).log()
        return Prediction(
            centre_of_mass_m=centre_m,
            weight_n=(0.3 * weight).exp(),
            min_force_n=min_force_n,
            aim=aim,
            next_force_n=min_force_n.detach() + margin_n,
            stable_logit=3 * stable,
            detour_costs=nn.functional.pad(self.detours(head_input), (1, 0)),
            # Always False in training, so that the critic learns the cost of a repeated detour.
            is_beyond_centre=outside_m > (torch.inf if self.training else MAX_AIM_OFFSET_M),
        )

    def forward(self, shear_m: Tensor, grip: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        embedding = self.embed_features(self.compute_features(shear_m, grip))
        state = self.memory(embedding, state)
        prediction = self.predict(embedding, state, grip[:, 0])
        next_grip = torch.stack([prediction.next_position_m, prediction.next_force_n], dim=1)
        # Scale the stability to 0 if the markers barely move down. That indicates a failed gel or
        # an empty gripper, which do not occur in training.
        displacement_m = (shear_m[:, -1, :, :, 1] - shear_m[:, 0, :, :, 1]).mean((1, 2))
        load_factor = (2 * displacement_m / MIN_DISPLACEMENT_M - 1).clamp(0, 1)
        stable = prediction.stable_logit.sigmoid() * load_factor
        estimates = (stable, prediction.centre_of_mass_m, prediction.weight_n)
        return (next_grip - grip) / self.largest_change, *(e[:, None] for e in estimates), state


class ActorWithClassifier(nn.Module):
    """The paper's actor selects each grip, and a `RegraspNetwork` only predicts its stability."""

    output_names: tuple[str, ...] = (ACTION, STABLE)

    def __init__(self, actor: nn.Module, classifier: nn.Module) -> None:
        super().__init__()
        self.actor, self.classifier = actor, classifier

    def forward(self, shear_m: Tensor, grip: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        _, stable, *_, state = self.classifier(shear_m, grip, state)
        return self.actor(shear_m), stable, state


@torch.no_grad()
def run_network(
    network: RegraspNetwork | ActorWithClassifier, inputs: Mapping[str, Array], state: Array
) -> tuple[Signals, Array]:
    """Run `network` on NumPy arrays, with the same inputs and outputs as `Policy.step`."""
    *outputs, state = (v.numpy() for v in network(*map(torch.tensor, (*inputs.values(), state))))
    return dict(zip(network.output_names, outputs, strict=True)), state
