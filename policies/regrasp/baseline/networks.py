"""The re-grasp paper's feature extractors for a lift's shear maps (batch, 11, 8, 6, 2), in m."""

import gymnasium
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

SHEAR_SCALE_M = 2e-4
HEAD_WIDTHS = [128, 64, 32]
TOKEN_SIZE, TOKEN_MLP_SIZE, LAYER_COUNT, HEAD_COUNT = 32, 128, 8, 2


def _create_conv_layers(channels: tuple[int, int, int, int]) -> nn.Sequential:
    """Return three convolutional layers that reduce an 8×6 map to 3×1."""
    layers: list[nn.Module] = []
    for in_channels, out_channels, kernel in zip(channels, channels[1:], (3, 3, 2), strict=False):
        layers += [
            nn.Conv2d(in_channels, out_channels, kernel),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.Flatten())


class CnnEncoder(BaseFeaturesExtractor):
    """A CNN on the 11 shear maps, stacked as 22 channels."""

    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, features_dim=3 * 64)
        self.layers = _create_conv_layers((2 * space.shape[0], 16, 32, 64))

    def forward(self, shear_m: Tensor) -> Tensor:
        return self.layers(shear_m.permute(0, 1, 4, 2, 3).flatten(1, 2) / SHEAR_SCALE_M)


class TransformerEncoder(BaseFeaturesExtractor):
    """A transformer on one CNN token per shear map, with sinusoidal positions and a class token."""

    positions: Tensor

    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, features_dim=TOKEN_SIZE)
        self.project = nn.Sequential(
            _create_conv_layers((2, 4, 8, 16)),
            nn.Linear(3 * 16, TOKEN_SIZE),
            nn.BatchNorm1d(TOKEN_SIZE),
        )
        frequencies = 1e4 ** -(torch.arange(0, TOKEN_SIZE, 2) / TOKEN_SIZE)
        angles = torch.arange(space.shape[0])[:, None] * frequencies
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))
        self.readout = nn.Parameter(0.02 * torch.randn(1, 1, TOKEN_SIZE))
        self.layers = nn.Sequential(
            *(_EncoderLayer() for _ in range(LAYER_COUNT)), nn.LayerNorm(TOKEN_SIZE)
        )
        # Zero the biases and each MLP's output weights. With the default initialisation, the biases
        # dominate and SAC learns a constant action.
        for name, parameter in self.layers.named_parameters():
            if name.endswith(("bias", "mlp.3.weight")):
                nn.init.zeros_(parameter)

    def forward(self, shear_m: Tensor) -> Tensor:
        batch, samples = shear_m.shape[:2]
        maps = shear_m.flatten(0, 1).permute(0, 3, 1, 2) / SHEAR_SCALE_M
        tokens = self.project(maps).reshape(batch, samples, TOKEN_SIZE) + self.positions
        return self.layers(torch.cat([self.readout.expand(batch, 1, TOKEN_SIZE), tokens], 1))[:, 0]


class _EncoderLayer(nn.Module):
    """A pre-norm encoder layer. At this size, torch's layer spends most time on overhead."""

    def __init__(self) -> None:
        super().__init__()
        self.to_heads = nn.Sequential(
            nn.LayerNorm(TOKEN_SIZE), nn.Linear(TOKEN_SIZE, 3 * TOKEN_SIZE)
        )
        self.from_heads = nn.Linear(TOKEN_SIZE, TOKEN_SIZE)
        self.mlp = nn.Sequential(
            nn.LayerNorm(TOKEN_SIZE),
            nn.Linear(TOKEN_SIZE, TOKEN_MLP_SIZE),
            nn.ReLU(),
            nn.Linear(TOKEN_MLP_SIZE, TOKEN_SIZE),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (
            self.to_heads(tokens).unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        )
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.from_heads(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


ENCODERS = {"cnn": CnnEncoder, "transformer": TransformerEncoder}
