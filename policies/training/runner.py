"""The training loop of every recipe: resuming, checkpoints, progress bar and TensorBoard log."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from separation.core.errors import TrainingError
from separation.policies.progress import create_progress_bar
from separation.policies.training import distributed
from separation.policies.training.checkpoints import CheckpointFile, Progress
from separation.policies.training.metrics_log import MetricsLog

LOG_DIRECTORY_NAME = "tensorboard"


@dataclass(frozen=True)
class IterationResult:
    """The result of one iteration in one process. Losses and metrics are logged by name."""

    step_count: int
    """Environment steps that this process collected."""
    losses: Mapping[str, float]
    """The losses by name. A value that is not finite stops training."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Other scalars by name. The progress bar shows the mean of those named `success*`."""


class Trainer(ABC):
    """An algorithm with its environments and optimiser, which `run_training` iterates."""

    name: str
    """The label of the progress bar and the prefix of the TensorBoard tags."""
    total_steps: int
    checkpoint_file: CheckpointFile
    checkpoint_interval_s = 20.0

    @abstractmethod
    def run_iteration(self, progress: Progress) -> IterationResult:
        """Collect one rollout and update the networks on it."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Return the state to checkpoint, as tensors and built-in types."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a state that `state_dict` returned."""

    def is_finished(self, progress: Progress) -> bool:
        """Return whether training is complete at `progress`."""
        return progress.step_count >= self.total_steps


def restore_checkpoint(trainer: Trainer) -> Progress:
    """Load the trainer's checkpoint, if there is one, and return the progress to resume from."""
    if (checkpoint := trainer.checkpoint_file.load()) is None:
        return Progress()
    progress, state = checkpoint
    trainer.load_state_dict(state)
    return progress


def run_training(trainer: Trainer) -> Progress:
    """Resume `trainer` from its checkpoint, iterate until it is finished, and return the progress.

    Metrics are written to the directory `tensorboard` beside the checkpoint. Raises
    `TrainingError` if a loss is not finite; the last checkpoint is then left unchanged.
    """
    progress = restore_checkpoint(trainer)
    if trainer.is_finished(progress):
        return progress
    log = MetricsLog(trainer.checkpoint_file.path.parent / LOG_DIRECTORY_NAME)
    last_save_s = -math.inf
    with create_progress_bar(trainer.name, trainer.total_steps, progress.step_count) as bar:
        while not trainer.is_finished(progress):
            result = trainer.run_iteration(progress)
            _check_losses_finite(trainer.name, result.losses, progress)
            new_steps = sum(distributed.gather_objects(result.step_count))
            progress = Progress(progress.step_count + new_steps, progress.iteration + 1)

            scalars = {**result.losses, **result.metrics}
            if distributed.get_rank() == 0:
                tagged = {f"{trainer.name}/{name}": value for name, value in scalars.items()}
                log.write_scalars(tagged, progress.step_count)
            if rates := [value for name, value in scalars.items() if name.startswith("success")]:
                bar.set_postfix(success=f"{fmean(rates):.0%}", refresh=False)
            bar.update(min(progress.step_count, trainer.total_steps) - bar.n)

            is_due = time.monotonic() - last_save_s > trainer.checkpoint_interval_s
            if is_due or trainer.is_finished(progress):
                trainer.checkpoint_file.save(progress, trainer.state_dict())
                last_save_s = time.monotonic()
    return progress


def _check_losses_finite(name: str, losses: Mapping[str, float], progress: Progress) -> None:
    for loss_name, value in losses.items():
        if not math.isfinite(value):
            raise TrainingError(
                f"The loss {name}/{loss_name} is not finite ({value}) after {progress.step_count} "
                "steps. Lower the learning rate, or check any custom reward or network."
            )
