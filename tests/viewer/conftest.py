import pytest

from separation.trials.reading import read_bag
from tests.graph import run_json
from tests.viewer.runs import write_protocol_file


@pytest.fixture(scope="session")
def bags(tmp_path_factory):
    """The bag of one simulated trial, by task. The pellet trial's condition name contains HTML."""
    directory = tmp_path_factory.mktemp("view")
    options = {
        "pellets": ("--protocol", write_protocol_file(directory)),
        "regrasp": ("--trials", 1),
    }
    for task, arguments in options.items():
        run_json("sim", "--task", task, "--lockstep", "--out", directory / task, *arguments)
    return {task: read_bag(directory / task) for task in options}
