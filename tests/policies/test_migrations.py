"""Files that release 0.1.0 wrote must still load.

The files in checkpoints_v1 are that release's checkpoints of the tests' tiny recipes. To keep them
small, each float tensor is its first element broadcast to its shape.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from separation.core.errors import ConfigError
from separation.policies.pellets.baseline.train import BaselineTrainer
from separation.policies.pellets.train import train_student
from separation.policies.regrasp.baseline.train import SacTrainer
from separation.policies.regrasp.config import RECIPES
from separation.policies.regrasp.train import RegraspTrainer
from separation.policies.training.runner import restore_checkpoint
from tests.policies.pellets.baseline.tiny import TINY as TINY_BASELINES
from tests.policies.pellets.tiny import TINY

CPU = torch.device("cpu")


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(Path(__file__).parent / "checkpoints_v1", tmp_path / "run")


def test_train_student_version_1_checkpoints_resume(directory):
    stored = torch.load(directory / "practice.pt")["learner"]
    student, _ = train_student(TINY, directory, CPU)
    actual = student.tactile_encoder.network[0].weight
    assert torch.equal(actual, stored["policy.reader.network.0.weight"])
    assert torch.equal(student.dither.slide_actions, stored["policy.rolling.strides"])


def test_train_student_version_1_checkpoints_reject_change_of_newer_option(directory):
    randomisation = replace(TINY.randomisation, skin_crosstalk=(0.1, 0.2))
    with pytest.raises(ConfigError, match="skin_crosstalk"):
        train_student(replace(TINY, randomisation=randomisation), directory, CPU)


def test_baseline_trainer_version_1_checkpoint_resumes(directory):
    stored = torch.load(directory / "ppo.pt")
    trainer = BaselineTrainer(TINY_BASELINES["t-hat"], directory)
    assert restore_checkpoint(trainer).step_count == 64
    assert trainer.curve == stored["curve"]
    assert torch.equal(trainer.ppo.policy.action_net.weight, stored["policy"]["action_net.weight"])


def test_regrasp_trainer_version_1_checkpoint_resumes_with_muon_momenta(directory):
    stored = torch.load(directory / "regrasp.pt")
    recipe = replace(RECIPES["regrasp"], attempts=150, careful_attempts=50, replays=2, width=16)
    trainer = RegraspTrainer(recipe, directory)
    assert restore_checkpoint(trainer).iteration == 3
    assert torch.equal(trainer.replay_buffer.rows, stored["rows"])
    (momenta,) = trainer.state_dict()["optimiser"]["momenta"]
    for index, momentum in enumerate(momenta):
        assert torch.equal(momentum, stored["optimisers"][0]["state"][index]["momentum_buffer"])


def test_sac_trainer_version_1_checkpoint_is_finished(directory):
    stored = torch.load(directory / "sac-cnn-30.pt")
    trainer = SacTrainer(replace(RECIPES["regrasp-cnn"], steps=500), directory)
    assert trainer.is_finished(restore_checkpoint(trainer))
    assert torch.equal(trainer.sac.actor.mu.weight, stored["actor"]["mu.weight"])
