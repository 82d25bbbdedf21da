"""`separation recover`: recover the truncated bags of a killed run."""

from pathlib import Path

import tyro

from separation.trials.bag import is_finalised, recover_bag
from separation.trials.storage import find_trials


def recover_bags(directory: tyro.conf.Positional[Path]) -> None:
    """Copy each truncated bag's messages to its subdirectory `recovered`. The original is kept.

    Args:
        directory: A trial, a run, or a directory of runs. No run may be writing to it.
    """
    truncated_bags = [bag for bag in find_trials(directory) if not is_finalised(bag)]
    for bag in truncated_bags:
        print(recover_bag(bag))
    if not truncated_bags:
        print("No bag is truncated.")
