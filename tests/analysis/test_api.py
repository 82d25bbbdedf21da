import re
from pathlib import Path

import numpy as np
import pytest

from separation import api
from tests.analysis.bags import copy_run, run_without_ros, update_trial

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_load_table_unjudged_trial_has_nan_success(runs, tmp_path):
    run = copy_run(runs["pellets"], tmp_path / "run")
    update_trial(run / "trial-0002", success=None, condition="wet")
    (run / "stray.mcap").write_text("no bag")
    with pytest.warns(UserWarning, match="stray.mcap"):
        table = api.load_table(str(run))
    first, _, third = (trial["success"] for trial in runs["pellets"]["trials"])
    np.testing.assert_array_equal(table["success"], [first, np.nan, third])
    assert table["target"].tolist() == [1, 2, 3]
    assert table["condition"].tolist() == ["", "wet", ""]
    assert {len(column) for column in table.values()} == {3}


def test_policy_step_on_recorded_readings_reproduces_commands(runs):
    trial = api.load_trials(runs["pellets"]["folder"])[1]
    ticks, policy = trial.ticks, api.load_policy(runs["pellets"]["folder"] / "policy.onnx")
    for _ in range(2):
        policy.reset()
        for tick in np.flatnonzero(ticks.phase == "separate"):
            readings = {name: values[tick] for name, values in ticks.readings.items()}
            step = policy.step(readings | {"goal": trial.record.target})
            command_rad = readings["hand/target"] + step.change
            np.testing.assert_allclose(command_rad, ticks.commands["hand/command"][tick], atol=1e-9)
        np.testing.assert_allclose(step.estimates["count"], ticks.estimates["count"][tick])


def test_api_invalid_arguments_raise_error_with_cause(runs, tmp_path):
    policy = api.load_policy("pellets")
    readings = {name: np.ones(shape) for name, shape in policy.inputs.items()}
    trial = api.load_trials(runs["pellets"]["bags"][0])[0]
    for cause, invalid_call in {
        "is missing": lambda: policy.step({}),
        r"has the shape \(16,\)": lambda: policy.step(readings | {"skin/taxels": np.ones(16)}),
        "goal is not finite": lambda: policy.step(readings | {"goal": np.nan}),
        "no signal 'gel/shear'": lambda: trial.signal("gel/shear"),
        "no task 'peas'": lambda: api.make_task("peas"),
        "no bag": lambda: api.load_trials(tmp_path),
    }.items():
        with pytest.raises(api.SeparationError, match=cause):
            invalid_call()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("load_trials.py", r"pellets in simulation: \d of 3 .*skin/taxels \(\d+, 4, 4\)"),
        ("step_policy.py", r"It ends with \d+, and the policy believes \d+"),
        ("make_task.py", r"pellets: \d+ steps.*regrasp: \d+ steps"),
    ],
)
def test_example_script_runs_without_ros(runs, script, expected):
    output = run_without_ros(EXAMPLES / script, runs["pellets"]["folder"])
    assert re.search(expected, output, re.DOTALL)
