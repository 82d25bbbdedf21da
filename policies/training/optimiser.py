"""Muon for hidden weight matrices and AdamW for the other parameters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from separation.policies.training import distributed

MIN_MATRIX_DIMENSION = 8
"""By default a matrix with fewer rows or columns, such as an output layer's, uses AdamW."""


@dataclass(frozen=True, kw_only=True)
class OptimiserConfig:
    muon_momentum: float = 0.9
    muon_weight_decay: float = 0.1
    """Weight decay of the matrices that Muon updates. Muon's step size is constant, so without
    decay the weights grow until an LSTM saturates."""
    adam_weight_decay: float = 0.0
    max_gradient_norm: float = 1.0
    """Gradient clipping threshold, applied to each parameter group separately."""


def is_hidden_matrix(parameter: Tensor) -> bool:
    return parameter.ndim == 2 and min(parameter.shape) >= MIN_MATRIX_DIMENSION


class Optimiser:
    """Optimises groups of `(parameters, learning rate)`, with gradients averaged over processes.

    Parameters for which `uses_muon` is true are updated by Muon, and the others by AdamW.
    """

    def __init__(
        self,
        *groups: tuple[Iterable[Tensor], float],
        config: OptimiserConfig | None = None,
        uses_muon: Callable[[Tensor], bool] = is_hidden_matrix,
    ) -> None:
        self.learning_rate_scale = 1.0
        """Multiplies the learning rate of every group."""
        self._config = config or OptimiserConfig()
        self._groups = [[p for p in group if p.requires_grad] for group, _ in groups]
        self._learning_rates = [learning_rate for _, learning_rate in groups]
        self._matrices = [list(filter(uses_muon, group)) for group in self._groups]
        self._momenta = [list(map(torch.zeros_like, group)) for group in self._matrices]
        self._adam = torch.optim.AdamW(
            [{"params": [p for p in group if not uses_muon(p)]} for group in self._groups],
            weight_decay=self._config.adam_weight_decay,
        )

    def step(self, losses: Iterable[Tensor]) -> None:
        """Backpropagate the sum of `losses`, clip the gradients and update the parameters."""
        parameters = [parameter for group in self._groups for parameter in group]
        for parameter in parameters:
            parameter.grad = None
        torch.stack(list(losses)).sum().backward()
        distributed.average_tensors([p.grad for p in parameters if p.grad is not None])
        for index, group in enumerate(self._groups):
            nn.utils.clip_grad_norm_(group, self._config.max_gradient_norm)
            learning_rate = self._learning_rates[index] * self.learning_rate_scale
            self._adam.param_groups[index]["lr"] = learning_rate
            for matrix, momentum in zip(self._matrices[index], self._momenta[index], strict=True):
                self._apply_muon_update(matrix, momentum, learning_rate)
        self._adam.step()

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for momenta, saved_momenta in zip(self._momenta, state["momenta"], strict=True):
            for momentum, saved_momentum in zip(momenta, saved_momenta, strict=True):
                momentum.copy_(saved_momentum)

    @torch.no_grad()
    def _apply_muon_update(self, matrix: Tensor, momentum: Tensor, learning_rate: float) -> None:
        if matrix.grad is None:
            return
        momentum.lerp_(matrix.grad, 1 - self._config.muon_momentum)
        nesterov_gradient = matrix.grad.lerp(momentum, self._config.muon_momentum)
        # Scale to the RMS of a typical Adam update, so Muon and AdamW can share a learning rate.
        scale = 0.2 * max(matrix.shape) ** 0.5
        matrix.mul_(1 - learning_rate * self._config.muon_weight_decay)
        matrix.sub_(orthogonalise_matrix(nesterov_gradient), alpha=learning_rate * scale)


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values near 1, by Muon's quintic Newton-Schulz iteration.

    It runs in the dtype of `matrix`. `torch.optim.Muon` uses bfloat16, which many CPUs emulate.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
