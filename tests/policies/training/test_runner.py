import math

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from separation.core.errors import StorageError, TrainingError
from separation.policies.progress import enable_progress_bars
from separation.policies.training.checkpoints import CheckpointFile, Progress
from separation.policies.training.metrics_log import MetricsLog
from separation.policies.training.runner import IterationResult, Trainer, run_training
from tests.policies.file_size_limit import limit_file_size


class ScriptedTrainer(Trainer):
    """Reports the given losses, with 10 steps each. Its state grows by 40 kB per iteration."""

    name, total_steps, checkpoint_interval_s = "scripted", 30, 0

    def __init__(self, directory, losses=(3.0, 2.0, 1.0)):
        self.checkpoint_file = CheckpointFile(directory / "scripted.pt", {})
        self.losses, self.weights = losses, torch.zeros(0)

    def run_iteration(self, progress):
        self.weights = torch.cat([self.weights, torch.ones(10_000)])
        return IterationResult(10, {"loss": self.losses[progress.iteration]})

    def state_dict(self):
        return {"weights": self.weights}

    def load_state_dict(self, state):
        self.weights = state["weights"]


def read_losses(directory):
    events = EventAccumulator(str(directory)).Reload().Scalars("scripted/loss")
    return [(event.step, event.value) for event in events]


def test_run_training_nan_loss_raises_and_resumes_from_last_checkpoint(tmp_path):
    with pytest.raises(TrainingError, match=r"scripted/loss is not finite \(nan\) after 10 steps"):
        run_training(ScriptedTrainer(tmp_path, (3.0, math.nan)))
    assert run_training(trainer := ScriptedTrainer(tmp_path)) == Progress(30, 3)
    assert len(trainer.weights) == 30_000
    assert read_losses(tmp_path / "tensorboard") == [(10, 3), (20, 2), (30, 1)]


def test_run_training_failed_write_keeps_previous_checkpoint(tmp_path):
    trainer = ScriptedTrainer(tmp_path)
    with limit_file_size(60_000), pytest.raises(StorageError, match=r"scripted\.pt"):
        run_training(trainer)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scripted.pt", "tensorboard"]
    assert trainer.checkpoint_file.load()[0] == Progress(10, 1)


def test_run_training_prints_only_when_progress_bars_are_enabled(tmp_path, capsys):
    run_training(ScriptedTrainer(tmp_path / "silent"))
    assert capsys.readouterr() == ("", "")
    with enable_progress_bars():
        run_training(ScriptedTrainer(tmp_path / "shown"))
    assert "scripted: 100%" in capsys.readouterr().err


def test_metrics_log_failed_write_leaves_no_incomplete_record(tmp_path):
    log = MetricsLog(tmp_path)
    log.write_scalars({"scripted/loss": 1}, 1)
    (path,) = tmp_path.iterdir()
    with limit_file_size(path.stat().st_size + 10), pytest.raises(StorageError):
        log.write_scalars({"scripted/loss": 2}, 2)
    log.write_scalars({"scripted/loss": 3}, 3)
    assert read_losses(tmp_path) == [(1, 1), (3, 3)]
