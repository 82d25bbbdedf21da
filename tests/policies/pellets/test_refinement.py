from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal

from separation.policies.pellets.config import PERTURBATION_RANGES, widen_ranges
from separation.policies.pellets.pad_motion import compute_pad_basis, compute_pad_jacobian
from separation.policies.pellets.privileged import compute_verified_count
from separation.policies.pellets.refinement import PadFrameNormal
from separation.policies.pellets.rewards import compute_refinement_reward
from separation.policies.pellets.train import train
from separation.sim_bridge.pellets.model import NOMINAL
from separation.sim_bridge.pellets.plant import Contacts
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.profiles import apply_profile
from tests.policies.pellets.test_train import (
    CUSTOM_MODULE,
    are_weights_equal,
    read_scalars,
    train_weights,
)
from tests.policies.pellets.tiny import TINY

STAGE = replace(
    TINY.refinement,
    steps=100,
    grasps=4,
    episodes=4,
    episode_ticks=10,
    minibatches=2,
    reader_updates=1,
    critic_warmup_steps=0,
)


def test_widen_ranges_includes_both_profiles_and_custom_range():
    wide = widen_ranges(Randomisation(skin_crosstalk=(0.3, 0.4), taxel_noise=(1, 5)))
    assert (wide.skin_crosstalk, wide.taxel_noise) == ((0, 0.4), (1, 5))
    for profile in ("nominal", "perturbed"):
        ranges = asdict(apply_profile(Randomisation(), profile))
        for name, (low, high) in PERTURBATION_RANGES.items():
            assert low <= ranges[name][0] <= ranges[name][1] <= high


def test_pad_basis_rows_move_one_pad_axis_each():
    motions_m = compute_pad_basis(NOMINAL) @ compute_pad_jacobian(NOMINAL)[0]
    np.testing.assert_array_equal(np.abs(motions_m) > 1e-9, np.eye(6, 5, dtype=bool))


def test_pad_frame_normal_matches_multivariate_normal():
    torch.manual_seed(0)
    basis = torch.from_numpy(compute_pad_basis(NOMINAL))
    mean, std = torch.rand(6).double(), torch.linspace(0.1, 0.4, 6).double()
    distribution = PadFrameNormal(mean, std, basis)
    expected = MultivariateNormal(mean, basis.T @ std.square().diag() @ basis)
    actions = distribution.sample((20_000,))
    assert torch.allclose(actions.mean(0), mean, atol=0.01)
    assert torch.allclose(actions.T.cov(), expected.covariance_matrix, atol=0.005)
    actual = distribution.log_prob(actions).sum(-1) - basis.det().abs().log()
    assert torch.allclose(actual, expected.log_prob(actions))


def test_verified_count_equals_target_only_for_success():
    held = np.arange(12) < np.array([[2], [2], [3], [1]])
    force_n = 1.0 * (np.arange(12) < np.array([[2], [1], [2], [1]]))
    contacts = Contacts(np.zeros((4, 2, 12, 3)), force_n, held, held)
    assert compute_verified_count(contacts, np.full(4, 2)).tolist() == [2, 1, 3, 1]


def test_refinement_reward_penalises_bursts_and_rewards_confident_success():
    counts = torch.tensor([[5, 5, 12], [2, 4, 6], [2, 3, 6], [2, 3, 6]])
    names = ("success", "dropped", "right_count", "felt", "early", "strayed")
    ticks = {name: torch.zeros(4, 3) for name in names}
    ticks |= {"count": counts, "verified_count": counts, "goal": torch.full((4, 3, 1), 2.0)}
    ticks |= {"circle": torch.zeros(4, 3, 6), "action": torch.zeros(4, 3, 6)}
    ticks["chances"], ticks["success"][-1, 0] = torch.eye(13)[counts], 1
    # Three drops at once are three pairs; two consecutive drops are 0.75 of one.
    expected = [1.3 - 3 * 0.01, -0.75 * 0.01, 0]
    assert compute_refinement_reward(ticks, STAGE).sum(0).tolist() == pytest.approx(expected)


def test_refinement_stage_continues_finished_practice_checkpoint(tmp_path):
    practised = train_weights(TINY, tmp_path)
    refined = train_weights(replace(TINY, refinement=STAGE), tmp_path)
    assert not are_weights_equal(refined, practised)
    assert are_weights_equal(
        refined, train_weights(replace(TINY, refinement=STAGE), tmp_path / "b")
    )
    assert (read_scalars(tmp_path, "refinement/pose") > 0).all()


def test_refinement_stage_exports_custom_network(tmp_path):
    policy = train(replace(TINY, network=f"{CUSTOM_MODULE}:GruStudent", refinement=STAGE), tmp_path)
    assert policy.meta.recipe["refinement"]["steps"] == 100
