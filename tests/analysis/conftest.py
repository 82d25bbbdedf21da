from pathlib import Path

import pytest

from tests.graph import run_json


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """The JSON result of a lock-step run, by task. Copy a run before modifying it."""
    results = {}
    for task in ("pellets", "regrasp"):
        output_directory = tmp_path_factory.mktemp(task)
        result = run_json(
            "sim", "--task", task, "--lockstep", "--trials", 3, "--out", output_directory
        )
        bags = [Path(trial["bag"]) for trial in result["trials"]]
        results[task] = result | {"folder": Path(result["folder"]), "bags": bags}
    return results
