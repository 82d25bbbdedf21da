import json

import numpy as np
import pytest

from separation.core.errors import ConfigError
from separation.hardware.robot_config import load_bundled_robot
from separation.trials.reading import open_bag, read_bag
from separation.trials.series import read_series
from separation.trials.storage import find_bags
from tests.analysis.bags import copy_run, merge_bags, simulate_trial_ticks


@pytest.mark.parametrize("task", ["pellets", "regrasp"])
def test_read_series_readings_match_topic_messages(runs, task):
    recording = read_bag(runs[task]["bags"][0])
    series = read_series(recording)
    assert recording.robot == load_bundled_robot(task)
    assert len(series) == recording.trial.ticks
    for topic, values in series.readings.items():
        by_time = {m.time_ns: m.value for m in reversed(list(recording.iter_messages([topic])))}
        stamps_ns = next(iter(series.stamps_ns.values()))
        pairs = [(by_time[t], v) for t, v in zip(stamps_ns, values, strict=True) if t in by_time]
        assert len(pairs) > len(series) / 2
        np.testing.assert_array_equal(*zip(*pairs, strict=True))


@pytest.mark.parametrize("task", ["pellets", "regrasp"])
def test_simulate_ticks_without_ros_matches_lockstep_trial(runs, task):
    recorded = read_series(read_bag(runs[task]["bags"][0]))
    ticks = simulate_trial_ticks(task, seed=0)
    # Sensor noise is drawn in another order, so only the scripted start can be compared.
    for name, commands in recorded.commands.items():
        np.testing.assert_allclose(
            [t["commands"][name] for t in ticks[:12]], commands[:12], atol=1e-9
        )
    assert {tick["phase"] for tick in ticks} >= set(recorded.phase[:30]) | {"hold", "done"}


@pytest.mark.parametrize("plugin", ["mcap", "sqlite"])
def test_open_bag_merged_run_splits_into_trials(runs, tmp_path, plugin):
    bags = runs["pellets"]["bags"]
    recordings = open_bag(merge_bags(bags, tmp_path / "all", plugin))
    assert [r.trial for r in recordings] == [read_bag(bag).trial for bag in bags]
    for recording, bag in zip(recordings, bags, strict=True):
        expected, actual = read_series(read_bag(bag)), read_series(recording)
        assert recording.complete
        np.testing.assert_array_equal(
            actual.readings["skin/taxels"], expected.readings["skin/taxels"]
        )
        np.testing.assert_array_equal(actual.truth["count"][1:], expected.truth["count"][1:])
    with pytest.raises(ConfigError, match="holds 3 trials"):
        read_bag(tmp_path / "all")


def test_open_bag_truncated_file_marks_last_trial_incomplete(runs, tmp_path):
    bags = runs["regrasp"]["bags"]
    content = next(merge_bags(bags, tmp_path / "all", "mcap").glob("*.mcap")).read_bytes()
    (tmp_path / "truncated.mcap").write_bytes(content[: len(content) * 4 // 5])
    *earlier, last = open_bag(tmp_path / "truncated.mcap")
    assert all(recording.complete for recording in earlier)
    assert not last.complete
    assert len(read_series([*earlier, last][0])) > 0


def test_open_bag_without_tick_topic_names_topic(runs, tmp_path):
    path = merge_bags(
        runs["pellets"]["bags"][:1], tmp_path / "b", "mcap", lambda t, _: "tick" not in t
    )
    with pytest.raises(ConfigError, match=r"lacks the topic policy/tick\. "):
        open_bag(path)


def test_find_bags_with_symlink_loop_returns_unique_bags_in_order(runs, tmp_path):
    run = copy_run(runs["pellets"], tmp_path / "run")
    (run / "trial-0001").rename(run / "trial-10000")
    (run / "again").symlink_to(tmp_path)
    assert [bag.name for bag in find_bags(tmp_path)] == ["trial-0002", "trial-0003", "trial-10000"]
    assert find_bags(run / "trial-0002" / "trial_0.mcap") == [run / "trial-0002"]


def test_read_bag_newer_record_version_raises_config_error(runs, tmp_path):
    record = copy_run(runs["pellets"], tmp_path / "run") / "trial-0001" / "trial.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    with pytest.raises(ConfigError, match="Upgrade"):
        read_bag(record.parent)
