"""Network layers that are trained as torch modules and exported with the policy."""

import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    """Standardises each feature, with a mean and a standard deviation saved with the weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, feature_size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_size))
        self.register_buffer("deviation", torch.ones(feature_size))

    def fit(self, samples: Tensor) -> None:
        """Set the statistics from `samples` (rows, feature size)."""
        self.mean.copy_(samples.mean(0))
        self.deviation.copy_(samples.std(0).clamp(min=1e-4))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class FrameStack(nn.Module):
    """Stacks the last `frame_count` frames, oldest first, padded with an episode's first frame."""

    def __init__(self, frame_count: int, frame_size: int) -> None:
        super().__init__()
        self.frame_count, self.frame_size = frame_count, frame_size
        self.state_layout: dict[str, tuple[int, ...]] = {
            "started": (1,),
            "history": (frame_count, frame_size),
        }
        self.state_size = 1 + frame_count * frame_size

    def forward(self, frame: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the window (batch, frame count, frame size) and the next state."""
        started = state[:, :1]
        shifted = torch.cat([state[:, 1 + self.frame_size :], frame], dim=1)
        flattened = torch.where(started > 0, shifted, frame.repeat(1, self.frame_count))
        window = flattened.reshape(-1, self.frame_count, self.frame_size)
        return window, torch.cat([torch.ones_like(started), flattened], dim=1)


def create_mlp(input_size: int, *layer_sizes: int) -> nn.Sequential:
    """Return linear layers with SiLU activations between them, and none after the last."""
    layers: list[nn.Module] = []
    for in_features, out_features in zip((input_size, *layer_sizes), layer_sizes, strict=False):
        layers += [nn.Linear(in_features, out_features), nn.SiLU()]
    return nn.Sequential(*layers[:-1])
