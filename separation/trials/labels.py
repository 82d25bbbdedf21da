"""Labelling a recorded trial with an operator's outcome."""

from pathlib import Path

from separation.core.errors import ConfigError
from separation.trials.bag import is_being_recorded
from separation.trials.record import Trial, load_trial, save_trial


def load_finalised_trial(bag: Path) -> Trial:
    """Load a trial record, or raise `ConfigError` if its bag is still being recorded.

    The recorder rewrites the record when it closes the bag, which would overwrite a label.
    """
    if is_being_recorded(bag):
        raise ConfigError(f"{bag} is still being recorded. Judge it in `separation operate`.")
    return load_trial(bag)


def needs_label(trial: Trial) -> bool:
    return trial.success is None and trial.source != "dry run"


def label_trial(bag: Path, success: bool) -> None:
    """Store the operator's outcome. A previous label is appended to `earlier_labels`."""
    trial = load_finalised_trial(bag)
    if trial.judged_by != "operator" and not needs_label(trial):
        reason = (
            "was judged by the simulator"
            if trial.judged_by == "simulator"
            else "has no outcome to judge"
        )
        raise ConfigError(
            f"{trial.id} {reason}. Label only trials that reached their hold on hardware."
        )
    earlier_labels = trial.earlier_labels + ([] if trial.success is None else [trial.success])
    save_trial(
        bag,
        trial.with_changes(success=success, judged_by="operator", earlier_labels=earlier_labels),
    )
