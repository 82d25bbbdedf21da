import numpy as np
import pytest
import torch

from separation.policies.training.ppo import compute_advantages


def test_compute_advantages_equals_discounted_sum_of_td_errors():
    rewards = torch.tensor([[1.0, 1, 1], [0, 2, 2], [3, 9, 9]])
    # The columns: complete, terminated after two ticks, truncated with a bootstrap value of 4.
    values = torch.tensor([[0.5, 0.5, 0.5], [1, 1, 1], [2, 0, 4]])
    action_mask = torch.tensor([[1, 1, 1], [1, 1, 1], [1, 0, 0]], dtype=bool)
    td_errors = np.array([[1.4, 1.4, 1.4], [0.8, 1, 4.6], [1, 0, 0]])
    expected = [sum(0.45**k * error for k, error in enumerate(td_errors[t:])) for t in range(3)]
    actual = compute_advantages(rewards, values, action_mask, 0.9, 0.5)
    assert actual.numpy() == pytest.approx(np.array(expected))
