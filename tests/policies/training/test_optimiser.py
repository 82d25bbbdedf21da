import numpy as np
import pytest
import torch

from separation.policies.training.optimiser import Optimiser, OptimiserConfig, orthogonalise_matrix


def test_orthogonalise_matrix_keeps_singular_vectors_and_equalises_values():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0))
    matrix *= torch.logspace(-1, 0, 12)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    actual = left.T @ orthogonalise_matrix(matrix) @ right.T
    assert actual.numpy() == pytest.approx(np.eye(12), abs=0.35)


def test_optimiser_step_matches_torch_muon_within_bfloat16_rounding():
    generator = torch.Generator().manual_seed(0)
    initial = torch.randn(16, 24, generator=generator)
    actual, expected = (initial.clone().requires_grad_() for _ in range(2))
    config = OptimiserConfig(muon_momentum=0.95, muon_weight_decay=0.03, max_gradient_norm=1e9)
    optimiser = Optimiser(([actual], 0.01), config=config)
    reference = torch.optim.Muon([expected], 0.01, 0.03, 0.95, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, 16, 24, generator=generator):
        optimiser.step([(actual * gradient).sum()])
        expected.grad = gradient
        reference.step()
    assert (actual - expected).norm() < 0.03 * (expected - initial).norm()
