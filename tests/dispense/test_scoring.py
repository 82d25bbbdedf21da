"""Orders in the vectorised simulator, and invalid command-line options."""

import json

import numpy as np
import pytest

from separation.cli.main import main
from separation.dispense import episodes
from separation.hardware.part import PARTS
from separation.policies.pellets.compatibility import build_scene_settings
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import get_grasp_cache_path, load_grasps
from separation.sim_bridge.pellets.scene import load_simulation_config
from tests.dispense.orders import (
    EVERY_RATE,
    copy_bundled_policy,
    create_order_state,
    write_constant_count_policy,
)
from tests.policies.stubs import INPUTS, write_stub_policy


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(episodes, "user_cache_path", lambda _: tmp_path)
    return tmp_path


@pytest.fixture
def simulated_batches(monkeypatch):
    """A list that receives the grasps, size and noise seed of each simulated batch."""
    batches, run_episodes = [], episodes.run_episodes

    def record_batch(label, policy_function, grasps, goals, seed, *args, **kwargs):
        batches.append(({row.tobytes() for row in grasps.zero_rad}, len(grasps), seed))
        return run_episodes(label, policy_function, grasps, goals, seed, *args, **kwargs)

    monkeypatch.setattr(episodes, "run_episodes", record_batch)
    return batches


def score_orders(capsys, line):
    assert main(["dispense", *line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_fill_orders_uses_each_grasp_once(directory, simulated_batches, capsys, monkeypatch):
    monkeypatch.setattr("separation.dispense.scoring.MAX_SIMULATED_GRASPS", 12)
    copy_bundled_policy(directory / "p.onnx", **EVERY_RATE)
    result = score_orders(capsys, "4 --orders 6 --policy p.onnx")
    assert (result["orders"], sum(result["portions"])) == (6, 4)
    assert result["exact_rate"] >= 4 / 6
    assert 6.2 < result["mean_seconds"] / result["mean_grasps"] < 9
    grasps, sizes, seeds = zip(*simulated_batches, strict=True)
    assert len(set().union(*grasps)) == sum(sizes) >= 6 * result["mean_grasps"]
    assert len(set(seeds)) == len(seeds) > 1


def test_score_confidently_wrong_policy_counts_all_released_parts(directory, capsys):
    policy = Policy(write_constant_count_policy(directory / "p.onnx", 1))
    assert (episodes.simulate_grasps(policy, 1, "evaluation", 0, range(4)).held_counts > 3).all()
    result = score_orders(capsys, "2 --orders 3 --policy p.onnx")
    assert (result["exact_rate"], result["too_many"], result["mean_grasps"]) == (0, 3, 2)


def test_table_lists_order_count_and_size_separately(directory, capsys):
    write_constant_count_policy(directory / "p.onnx", 1)
    assert main(["dispense", "2", "--orders", "1", "--policy", "p.onnx"]) == 0
    heading, _, row = capsys.readouterr().out.splitlines()[-3:]
    assert heading.split()[:3] == ["Orders", "Parts", "each"]
    assert row.split()[:3] == ["1", "2", "0.0"]


def test_simulate_grasps_uses_part_from_policy_metadata(directory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory))
    sim_config = load_simulation_config(None, PARTS["ball"])
    policy = Policy(
        write_constant_count_policy(
            directory / "p.onnx", 1, **build_scene_settings(sim_config.scene)
        )
    )
    held = episodes.simulate_grasps(policy, 1, "evaluation", 0, range(2)).held_counts
    assert [path.name for path in directory.rglob("*.npz")] == [
        get_grasp_cache_path("evaluation", 0, sim_config).name
    ]
    assert (held > 3).all()


def test_no_verify_returns_no_grasp_to_box(directory, capsys):
    write_constant_count_policy(directory / "p.onnx", 0)
    assert score_orders(capsys, "2 --orders 1 --policy p.onnx")["unfinished"] == 1
    unverified = score_orders(capsys, "2 --orders 1 --policy p.onnx --no-verify")
    assert (unverified["unfinished"], unverified["mean_grasps"], unverified["verify"]) == (
        0,
        2,
        False,
    )


def test_missing_rates_are_measured_once_on_training_grasps(
    directory, simulated_batches, capsys, monkeypatch
):
    monkeypatch.setattr(episodes, "RATE_EPISODES", 8)
    thresholds = {"1": {"done_above": 0.5}}
    copy_bundled_policy(directory / "p.onnx", measured_rates={}, verdict_thresholds=thresholds)
    first, second = (score_orders(capsys, "2 --orders 1 --policy p.onnx") for _ in range(2))
    assert first == second
    assert first["portions"] == [1, 1]
    training = {row.tobytes() for row in load_grasps("training", 0, 8).zero_rad}
    assert [len(grasps & training) for grasps, _, _ in simulated_batches] == [8, 0, 0]


def test_bundled_policy_empty_box_gives_no_done_verdict(monkeypatch):
    grasps = load_grasps("evaluation", 0, 12)[np.arange(12)]
    grasps.pellets_m[:] = np.nan
    monkeypatch.setattr(episodes, "load_grasps", lambda *_, **__: grasps)
    for target in (1, 2, 3):
        empty = episodes.simulate_grasps(Policy("pellets"), target, "evaluation", 0, range(12))
        assert not empty.held_counts.any()
        assert "done" not in empty.verdicts


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0", "N is 0. Give a number from 1 to 500"),
        ("501", "from 1 to 500"),
        ("10 --orders 0", "--orders 1 to 10000"),
        ("10 --orders 10001", "--orders 1 to 10000"),
        ("10 --orders 3 --emulate", "Leave out --emulate"),
        ("10 --exact 96", "from 0 to 1"),
        ("10 --exact nan", "from 0 to 1"),
        ("10 --in-tray 3", "--resume"),
        ("10 --policy regrasp", "Only the pellets task"),
        ("10 --policy blind.onnx", "never calls a grasp done"),
        ("10 --policy seer.onnx", "uses only the sensors"),
        ("10 --resume absent", "no order.json in absent"),
        ("10 --resume old", "placed for 3"),
        ("3 --resume old --emulate", "without --robot and --emulate"),
        ("3 --resume old --no-verify", "without --no-verify"),
        ("3 --resume old --policy blind.onnx", "old/policy.onnx"),
        ("3 --resume old --in-tray 4", "from 0 to 3"),
    ],
)
def test_cli_invalid_option_prints_one_line_and_changes_no_file(line, cause, directory, capsys):
    write_stub_policy(directory / "blind.onnx")
    write_stub_policy(directory / "seer.onnx", inputs=INPUTS | {"sim/contact_map": (9, 9)})
    (directory / "old").mkdir()
    create_order_state(3, policy_sha256=Policy("pellets").sha256).save(
        path := directory / "old/order.json"
    )
    before = path.read_bytes()
    assert main(["dispense", *line.split()]) == 1
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    assert cause in errors
    assert (path.read_bytes(), (directory / "trials").exists()) == (before, False)
