from dataclasses import replace

import numpy as np
import pytest
import torch

from separation.cli.main import main
from separation.core.errors import ConfigError
from separation.hardware.signals import HAND_JOINTS
from separation.policies.pellets.baseline.config import PAPER_RECIPES
from separation.policies.pellets.baseline.curves import downsample_curve
from separation.policies.pellets.baseline.environment import PelletVecEnv
from separation.policies.pellets.baseline.networks import ObservationEncoder
from separation.policies.pellets.baseline.train import BaselineTrainer, train_baseline
from separation.policies.training.runner import restore_checkpoint, run_training
from tests.policies.pellets.baseline.tiny import TINY


def restore_trainer(recipe, directory):
    restore_checkpoint(trainer := BaselineTrainer(recipe, directory))
    return trainer


def run_trainer(recipe, directory):
    run_training(trainer := BaselineTrainer(recipe, directory))
    return trainer


def get_layer_widths(network):
    return [each.out_features for each in network.modules() if isinstance(each, torch.nn.Linear)]


def test_paper_recipe_uses_published_ppo_settings(tmp_path):
    ppo = restore_trainer(replace(PAPER_RECIPES["paper"], grasps=8), tmp_path).ppo
    assert (ppo.n_envs, ppo.n_envs * ppo.n_steps, ppo.batch_size) == (160, 60_000, 4000)
    assert (ppo.n_epochs, ppo.gamma, ppo.gae_lambda, ppo.lr_schedule(1)) == (5, 0.99, 0.95, 3e-4)
    assert (ppo.max_grad_norm, ppo.vf_coef) == (0.5, 0.5)
    layers = ppo.policy.mlp_extractor
    assert get_layer_widths(layers.actor) == get_layer_widths(layers.critic) == [1024, 1024]


def test_paper_recipe_uses_published_estimator_widths():
    estimator = ObservationEncoder(replace(PAPER_RECIPES["paper"], observation="t-hat")).estimator
    assert estimator.shared[0][0].in_features == 20 * (6 + 6 + 16)
    assert get_layer_widths(estimator.shared) == [1024, 1024]
    assert (get_layer_widths(estimator.position), get_layer_widths(estimator.count)) == (
        [1024, 1024, 81],
        [128, 13],
    )


@pytest.mark.parametrize(
    ("key", "size", "memory"),
    [
        ("j", 5 * 12, 5),
        ("t", 5 * 28, 5),
        ("t-star", 5 * 12 + 81, 5),
        ("j-hat", 5 * 12 + 81 + 13, 20),
        ("t-hat", 5 * 28 + 81 + 13, 20),
    ],
)
def test_observation_encoder_has_expected_size_and_frame_count(key, size, memory):
    env = PelletVecEnv(TINY[key], encoder := ObservationEncoder(TINY[key]), 2)
    env.reset()
    readings = {name: torch.from_numpy(values[[0, 0]]) for name, values in env.readings.items()}
    _, _, state = encoder(readings, torch.zeros_like(env.state))
    odd = readings | {HAND_JOINTS: readings[HAND_JOINTS] + torch.tensor([[0.0], [0.5]])}
    differs = []
    for tick in range(22):
        actor_input, _, state = encoder(readings if tick else odd, state)
        differs.append(not torch.allclose(actor_input[0], actor_input[1], rtol=0, atol=1e-6))
    assert actor_input.shape == (2, size + 3)
    assert differs == [True] * memory + [False] * (22 - memory)


def test_privileged_observation_affects_only_critic(tmp_path):
    trainer = restore_trainer(TINY["t"], tmp_path)
    observation = torch.from_numpy(trainer.env.reset())
    contacts, actor_inputs = trainer.env.simulator.contacts, trainer.encoder.output_size
    cells, count = observation[:, actor_inputs:].split([81, 13], dim=1)
    assert cells.sum(1).numpy() == pytest.approx(contacts.touching.sum(1), abs=1e-4)
    assert count.argmax(1).tolist() == contacts.held.sum(1).tolist()

    blanked = torch.cat([observation[:, :actor_inputs], 0 * cells, 0 * count], dim=1)
    one, other = (trainer.ppo.policy(each, deterministic=True) for each in (observation, blanked))
    assert torch.equal(one[0], other[0])
    assert (one[1] != other[1]).all()


def test_vec_env_terminates_on_lost_pellets_and_truncates_at_time_limit():
    recipe = replace(TINY["j"], episode_ticks=30)
    env = PelletVecEnv(recipe, ObservationEncoder(recipe), 2)
    first = env.reset()
    opening = np.array([[0, -1, -1, 0, -1, -1], [0] * 6], np.float32)
    ended = []
    for tick in range(1, 31):
        observation, _, done, infos = env.step(opening)
        for row in np.flatnonzero(done):
            ended.append((row, tick, infos[row]["TimeLimit.truncated"]))
            assert observation[row, 6:30] == pytest.approx(first[row, 6:30])  # History is reset.
            assert infos[row]["terminal_observation"].shape == observation[row].shape
    assert ended[0][0] == 0
    assert {cut for row, _, cut in ended if row == 0} == {False}
    assert [each for each in ended if each[0] == 1] == [(1, 30, True)]
    assert not any(success for _, success in env.episode_results)


def test_train_baseline_reduces_estimator_loss_and_exports_same_actions(tmp_path):
    recipe = replace(TINY["t-hat"], steps=320)
    policy = train_baseline(recipe, tmp_path)
    trainer = restore_trainer(recipe, tmp_path)
    assert trainer.curve[-1]["count_loss"] < 0.8 * trainer.curve[0]["count_loss"]
    assert trainer.curve[-1]["position_loss"] < trainer.curve[0]["position_loss"]

    observation, state = trainer.env.reset(), policy.initial_state(4)
    for _ in range(3):
        outputs, state = policy.step(trainer.env.readings, state)
        action, _ = trainer.ppo.predict(observation, deterministic=True)
        assert outputs["action"].clip(-1, 1) == pytest.approx(action, abs=1e-5)
        assert outputs["count"].sum(axis=1) == pytest.approx(1, abs=1e-5)
        observation, _, done, _ = trainer.env.step(action)
        state[done] = 0


def test_baseline_trainer_resumes_with_new_episodes_and_rejects_other_settings(tmp_path):
    recipe = replace(TINY["j-hat"], steps=96)
    stopped = run_trainer(replace(recipe, cpu_minutes=1e-9), tmp_path)
    assert stopped.step_count == 32
    resumed = restore_trainer(recipe, tmp_path)
    assert resumed.env.episode_count == stopped.env.episode_count > 4
    assert torch.equal(resumed.ppo.policy.action_net.weight, stopped.ppo.policy.action_net.weight)
    finished = run_trainer(recipe, tmp_path)
    assert [row["steps"] for row in finished.curve] == [32, 64, 96]
    assert finished.curve[0] == stopped.curve[0]
    with pytest.raises(ConfigError, match="observation = j-hat, not t"):
        restore_trainer(replace(recipe, observation="t"), tmp_path)


def test_downsample_curve_averages_rows_and_keeps_last_step():
    curve = [{"steps": step, "cpu_s": step / 2, "success_1": step % 2} for step in range(1, 81)]
    assert len(points := downsample_curve(curve)) == 40
    assert points[-1] == {"steps": 80, "cpu_s": 40, "success_1": 0.5}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--targets 4", "targets is (4,)"),
        ("--targets 2 2", "each once"),
        ("--batch 7", "which is 60000"),
        ("--discount nan", "discount is nan"),
        ("--cpu-minutes 0", "cpu_minutes is 0"),
        ("--estimator.buffer 0", "estimator.buffer is 0"),
        ("--estimator.width 5000", "estimator.width is 5000"),
        ("--episode-ticks 101", "episode_ticks is 101"),
        ("--name ../up", "give a file name"),
    ],
)
def test_cli_invalid_option_exits_with_one_line_error(options, expected, tmp_path, capsys):
    assert main(["train", "paper", *options.split(), "--out", str(tmp_path / "new")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line
    assert not (tmp_path / "new").exists()


def test_cli_unknown_observation_error_lists_valid_choices(tmp_path, capsys):
    assert main(["train", "paper", "--observation", "k", "--out", str(tmp_path / "new")]) == 1
    assert "'t-hat'" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
