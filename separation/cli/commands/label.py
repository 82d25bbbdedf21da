"""`separation label`: enter the outcomes of trials after the run."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import tyro

from separation.cli.output import print_message
from separation.core.errors import ConfigError
from separation.trials.labels import label_trial, load_finalised_trial, needs_label
from separation.trials.record import format_trial_goal, load_trial
from separation.trials.storage import find_trials

ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def label_trials(
    directory: tyro.conf.Positional[Path], outcome: Literal["success", "failure"] | None = None
) -> None:
    """Prompt for the outcome of each trial that has none. The bags are not modified.

    Args:
        directory: A trial, a run, or a directory of runs.
        outcome: Set or correct the outcome of one trial, without a prompt.
    """
    bags = find_trials(directory)
    if outcome is not None:
        if len(bags) > 1:
            raise ConfigError(f"{directory} holds {len(bags)} trials. With --outcome, give one.")
        label_trial(bags[0], outcome == "success")
        return
    unlabelled_bags = [bag for bag in bags if _is_unlabelled(bag)]
    labelled_count = 0
    with suppress(EOFError):
        for bag in unlabelled_bags:
            if (success := _prompt_for_outcome(bag)) is not None:
                label_trial(bag, success)
                labelled_count += 1
    print(f"Labelled {labelled_count} of the {len(unlabelled_bags)} trials that had no outcome.")


def _is_unlabelled(bag: Path) -> bool:
    try:
        return needs_label(load_finalised_trial(bag))
    except ConfigError as error:
        print_message(error)
        return False


def _prompt_for_outcome(bag: Path) -> bool | None:
    # Omit the policy's own estimate, which would bias the operator's label.
    trial = load_trial(bag)
    question = f"{trial.id}{format_trial_goal(trial)}. Success? [y]es, [n]o, Enter to skip: "
    while (answer := input(question).strip().lower()) and answer not in ANSWERS:
        pass
    return ANSWERS.get(answer)
