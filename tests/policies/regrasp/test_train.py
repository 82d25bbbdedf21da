import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from separation.cli.main import main
from separation.core.errors import ConfigError
from separation.policies.regrasp import train
from separation.policies.regrasp.baseline.environment import RegraspVecEnv
from separation.policies.regrasp.baseline.train import SacTrainer, train_actor
from separation.policies.regrasp.config import RECIPES
from separation.policies.regrasp.evaluate import evaluate
from separation.policies.regrasp.networks import MIRROR_SIGNS, RegraspNetwork
from separation.policies.regrasp.replay_buffer import POSITION, STABLE, ReplayBuffer
from separation.policies.training.runner import Trainer, restore_checkpoint, run_training
from separation.sim_bridge.regrasp.scenes import TRAINING
from separation.sim_bridge.regrasp.vector_env import RegraspVectorEnv

ENV_CONFIG = RECIPES["regrasp"].create_env_config()
TINY_RECIPE_FIELDS = {"attempts": 150, "careful_attempts": 50, "replays": 2, "width": 16}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(train, "NUM_ENVS", 8)
    monkeypatch.setattr(Trainer, "checkpoint_interval_s", 0)
    monkeypatch.setattr("separation.policies.regrasp.baseline.environment.RESET_POOL_SIZE", 32)


def test_mirror_signs_give_features_of_mirrored_shear():
    simulator = RegraspVectorEnv(ENV_CONFIG, 2, TRAINING, 0)
    simulator.grip[:, 0] = 0.03
    attempt = simulator.run_attempt()
    shear_m, grip = torch.tensor(attempt.shear_m), torch.tensor(attempt.grip).float()
    flip, features = torch.tensor([-1.0, 1.0]), RegraspNetwork(ENV_CONFIG, 16).compute_features
    mirrored = features(shear_m.flip(3) * flip, grip * flip)
    assert torch.allclose(mirrored, features(shear_m, grip) * MIRROR_SIGNS, atol=1e-4)


def test_replay_buffer_samples_complete_episodes_time_major():
    replay, episodes = ReplayBuffer(), [torch.zeros(length, STABLE + 1) for length in (1, 3, 2)]
    for episode in episodes:
        episode[:, STABLE] = 10 * len(episode) + torch.arange(len(episode))
        episode[:, POSITION] = 1
    replay.add_episodes(episodes)
    torch.manual_seed(0)
    rows, counts = replay.sample_episodes(50)
    first, *later = rows.split(counts)
    assert set(first[:, STABLE].tolist()) == {10, 20, 30}
    for lift, following in enumerate(later, start=1):
        assert torch.equal(following[:, STABLE], first[: len(following), STABLE] + lift)
        assert torch.equal(following[:, POSITION], first[: len(following), POSITION])


def test_train_interrupted_resumes_and_rejects_other_settings(tmp_path, monkeypatch):
    recipe, row_counts = replace(RECIPES["regrasp-2f85"], **TINY_RECIPE_FIELDS), []
    run_iteration = train.RegraspTrainer.run_iteration

    def interrupt_second_call(trainer, progress):
        row_counts.append(len(trainer.replay_buffer.rows))
        if len(row_counts) == 2:
            raise KeyboardInterrupt
        return run_iteration(trainer, progress)

    monkeypatch.setattr(train.RegraspTrainer, "run_iteration", interrupt_second_call)
    with pytest.raises(KeyboardInterrupt):
        train.train(recipe, tmp_path)
    with pytest.raises(ConfigError, match="made with seed = 0, not 1"):
        train.train(replace(recipe, seed=1), tmp_path)
    policy = train.train(recipe, tmp_path)
    assert len(row_counts) == 4  # Three iterations, of which the second starts twice.
    assert row_counts[2] == row_counts[1] > 0
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("regrasp-2f85/stable")] == [96, 192, 288]
    assert policy.meta.settings["law"]["count_force_n"] == pytest.approx(0.999)
    assert not policy.meta.needs_truth


def test_train_baseline_exports_actor_with_classifier(tmp_path):
    recipe = replace(RECIPES["regrasp-cnn"], **TINY_RECIPE_FIELDS, steps=128)
    policy = train.train(recipe, tmp_path)
    attempt = RegraspVectorEnv(ENV_CONFIG, 3, TRAINING, 0).run_attempt()
    inputs = {"lift/shear": attempt.shear_m, "lift/grip": attempt.grip}
    outputs, _ = policy.step(inputs, policy.initial_state(3))
    expected = train_actor(recipe, tmp_path)(torch.tensor(attempt.shear_m)).detach().numpy()
    assert outputs["action"] == pytest.approx(expected, abs=1e-5)
    assert evaluate(policy, 2, 0, None)["episodes"] == 2


def test_sac_trainer_interrupted_restores_networks_and_replay_buffer(tmp_path, monkeypatch):
    recipe = replace(RECIPES["regrasp-cnn"], steps=192, environments=16, batch=8, updates=1)
    first = SacTrainer(recipe, tmp_path)
    monkeypatch.setattr(first, "is_finished", lambda progress: progress.iteration == 1)
    run_training(first)

    resumed = SacTrainer(recipe, tmp_path)
    assert restore_checkpoint(resumed).step_count == 128
    torch.testing.assert_close(resumed.sac.policy.state_dict(), first.sac.policy.state_dict())
    assert resumed.sac.log_ent_coef == first.sac.log_ent_coef != 0
    assert run_training(resumed).step_count == 192
    before, after = (trainer.sac.replay_buffer.observations for trainer in (first, resumed))
    assert np.array_equal(after[:8], before[:8])
    assert not np.array_equal(after[8], before[0])


def test_vec_env_reset_keeps_load_position_after_first_lift():
    env = RegraspVecEnv(ENV_CONFIG, 4, 30.0, seed=0)
    env.reset()
    simulator = env._simulator
    assert np.array_equal(
        simulator.episode_indices, env._pool.episode_indices[simulator.episode_indices - 32]
    )
    centre_m = env._pool_attempt.centre_of_mass_m[simulator.episode_indices - 32]
    assert simulator.plant.centre_of_mass_m == pytest.approx(centre_m)
    simulator.grip = np.stack([centre_m, simulator.plant.min_force_n + 0.02], axis=1)
    _, rewards, done, _ = env.step(np.zeros((4, 2)))
    assert done.all()
    assert (rewards > 25).all()


def test_study_writes_outputs_and_reuses_checkpoints(tmp_path, capsys):
    command = ["study", "regrasp", "--out", str(tmp_path), "--episodes", "2", "--json"]
    assert main([*command, "--steps", "32"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["table"][5][:3] == ["transformer", "30", "0.978 / 3.49 / 0.182"]
    assert result["ours"]["success_rate"] == 1
    assert len((tmp_path / "table.md").read_text("utf-8").splitlines()) == 8
    for name in ("force.png", "shear.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
    checkpoint = tmp_path / "sac-cnn-10.pt"
    written_ns = checkpoint.stat().st_mtime_ns
    train_actor(replace(RECIPES["regrasp-cnn"], alpha=10.0, steps=32), tmp_path)
    assert main([*command, "--steps", "64"]) == 1
    assert "made with steps = 32, not 64" in capsys.readouterr().err
    assert checkpoint.stat().st_mtime_ns == written_ns


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--policy", "regrasp-2f85"], "heavy-bar"), (["--steps", "0"], "--steps is 0")],
)
def test_study_invalid_option_exits_before_writing(tmp_path, capsys, options, message):
    assert main(["study", "regrasp", "--out", str(tmp_path / "new"), *options]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "fields", [{"attempts": 0}, {"stable_above": 1.0}, {"seed": -1}, {"name": "../up"}]
)
def test_recipe_value_out_of_range_raises_config_error(fields):
    with pytest.raises(ConfigError):
        replace(RECIPES["regrasp"], **fields)
