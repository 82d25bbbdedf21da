import shlex
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from separation.analysis.sim_to_real.analysis import analyse_gap, simulate_trials
from separation.analysis.sim_to_real.comparison import compare_features
from separation.cli.commands import train
from separation.hardware.robot_config import load_bundled_robot
from separation.policies.regrasp.config import RECIPES
from separation.registry import find_task
from separation.sim_bridge.fault_injection import inject_fault
from separation.sim_bridge.regrasp.scenes import TRAINING
from separation.sim_bridge.regrasp.vector_env import RegraspVectorEnv
from tests.analysis.bags import load_policy, run_json_command, simulate_trial_ticks, write_trials

TRIAL_COUNT = 12


@cache
def simulate_features(name, seed, count, fault=None):
    targets = load_policy(name).meta.targets or (None,)
    return list(
        simulate_trials(load_bundled_robot(name), load_policy(name), targets, count, seed, fault)
    )


def simulate_reference(name):
    return simulate_features(name, 1, 30)


def analyse_fault(name, fault, count=TRIAL_COUNT):
    return analyse_gap(
        simulate_features(name, 2, count, fault),
        simulate_reference(name),
        load_bundled_robot(name),
        load_policy(name),
    )


def compare_modified_features(name, recipe=None, **changes):
    """Return the findings for fault-free trials, after applying `changes` to their features."""
    recorded = [
        trial.features
        | {k: change(trial.features[k]) for k, change in changes.items() if k in trial.features}
        for trial in simulate_features(name, 2, TRIAL_COUNT, None)
    ]
    simulated = [trial.features for trial in simulate_reference(name)]
    return compare_features(
        recorded, simulated, load_bundled_robot(name), recipe or load_policy(name).meta.recipe
    )


@pytest.mark.parametrize("name", ["pellets", "regrasp-2f85"])
def test_analyse_gap_fault_free_robot_raises_no_alarm(name):
    gap = analyse_fault(name, None)
    assert len(gap["findings"]) >= 4
    assert not any(finding["differs"] for finding in gap["findings"])
    assert (gap["alarms"], gap["retrain"]) == (0, [])


@pytest.mark.parametrize(
    ("name", "fault", "expected_value"),
    [
        ("pellets", "skin-gain", 0.5),
        ("pellets", "dead-taxel", 1),
        ("pellets", "delay", 40),
        ("pellets", "soft-hand", 0.5),
        ("regrasp-2f85", "marker-scale", 0.5),
    ],
)
def test_analyse_gap_injected_fault_is_only_difference(name, fault, expected_value):
    first, *others = analyse_fault(name, fault)["findings"]
    assert (first["name"], first["differs"]) == (fault, True)
    assert first["value"] == pytest.approx(expected_value, rel=0.3)
    assert not any(finding["differs"] for finding in others)


@pytest.mark.parametrize(
    ("name", "expected", "changes"),
    [
        ("pellets", "skin-gain", {"grip_n": lambda n: 2 * n}),
        ("pellets", "taxel-offset", {"taxel_rest_n": lambda n: n - 0.1 * np.eye(4)}),
        ("pellets", "taxel-noise", {"taxel_noise_n": lambda n: n + 0.05}),
        ("pellets", "joint-offset", {"joint_offset_rad": lambda rad: rad + 0.08}),
        ("pellets", "joint-noise", {"joint_noise_rad": lambda rad: 2 * rad}),
        ("regrasp-2f85", "marker-scale", {"twist_per_rise": lambda ratio: 1.5 * ratio}),
        ("regrasp-2f85", "marker-noise", {"marker_noise_m": lambda m: m + 2e-5}),
        ("regrasp-2f85", "gel-delay", {"gel_lag_s": lambda s: s + 0.2}),
        ("regrasp-2f85", "delay", {"arm_lag_s": lambda s: s + 0.12}),
    ],
)
def test_compare_features_modified_feature_raises_matching_alarm(name, expected, changes):
    assert [f.name for f in compare_modified_features(name, **changes) if f.alarm] == [expected]


def test_compare_features_lower_noise_does_not_differ():
    quieter = {"joint_noise_rad": lambda rad: rad / 100, "taxel_noise_n": lambda n: n / 100}
    assert not any(finding.differs for finding in compare_modified_features("pellets", **quieter))


def test_compare_features_noisy_taxel_without_contact_is_dead():
    simulated = [trial.features for trial in simulate_reference("pellets")]
    most_contacted = np.mean([trial["taxel_contact"] for trial in simulated], axis=0).argmax()
    is_working = np.arange(16).reshape(4, 4) != most_contacted
    recorded = [
        trial | {"taxel_contact": trial["taxel_contact"] * is_working} for trial in simulated
    ]
    first = compare_features(recorded, simulated, load_bundled_robot("pellets"), {})[0]
    assert first.label == "Dead taxels (row {}, column {})".format(*divmod(most_contacted, 4))


@pytest.mark.parametrize("fault", ["skin-gain", "dead-taxel", "soft-hand"])
def test_retrain_command_parses_and_ranges_include_fault(fault, monkeypatch):
    started = []
    monkeypatch.setattr(
        train, "train_recipe", lambda _, recipe, out: started.append(recipe.randomisation)
    )
    (command,) = analyse_fault("pellets", fault)["retrain"]
    train.train_policy(shlex.split(command)[2:])
    (ranges,) = started
    min_gain = ranges.skin_scale_per_n[0] + ranges.taxel_scale_offset_per_n[0]
    assert {
        "skin-gain": min_gain <= 85 / 2 and ranges.skin_scale_per_n[1] >= 100,
        "dead-taxel": min_gain <= 0,
        "soft-hand": ranges.gain_nm_rad[0] <= 5 / 2 and ranges.gain_nm_rad[1] >= 5.2,
    }[fault]


def test_compare_features_recipe_with_overrides_raises_no_alarm():
    weaker, recipe = {"grip_n": lambda n: n / 3}, load_policy("pellets").meta.recipe
    before = compare_modified_features("pellets", **weaker)[0]
    ranges = {path.rpartition(".")[2]: bounds for path, bounds in before.overrides.items()}
    retrained = recipe | {"randomisation": recipe["randomisation"] | ranges}
    after = compare_modified_features("pellets", retrained, **weaker)[0]
    assert (before.alarm, after.name, after.differs, after.alarm) == (
        True,
        before.name,
        True,
        False,
    )


def test_analyse_gap_trials_without_features_gives_note():
    empty = [replace(trial, features={}) for trial in simulate_reference("pellets")[:2]]
    gap = analyse_gap(
        empty, simulate_reference("pellets"), load_bundled_robot("pellets"), load_policy("pellets")
    )
    assert (gap["findings"], gap["alarms"]) == ([], 0)
    assert "far enough" in gap["note"]


def test_report_hardware_bag_includes_gap(tmp_path, capsys):
    trials = [simulate_trial_ticks("regrasp-2f85", index, "marker-scale") for index in range(4)]
    write_trials(tmp_path / "bag", "regrasp-2f85", trials, source="hardware")
    result, _ = run_json_command(capsys, "report", tmp_path, "--simulations", 10)
    (gap,) = result["groups"][0]["gaps"]
    assert (gap["alarms"], gap["findings"][0]["name"]) == (1, "marker-scale")
    (command,) = gap["retrain"]
    assert command.startswith("separation train regrasp-2f85 --marker-gain 0.")
    recipe, _ = train.parse_recipe_options(
        "regrasp-2f85", RECIPES["regrasp-2f85"], command.split()[3:]
    )
    assert (
        RegraspVectorEnv(recipe.create_env_config(), 1, TRAINING, 0).plant.scene.marker_gain[0]
        < 0.5
    )
    assert "Marker scale" in (tmp_path / "report.html").read_text()


def test_inject_fault_delay_postpones_setpoint_by_40_ms():
    robot = load_bundled_robot("pellets")
    world = inject_fault(find_task("pellets").create_world(robot), "delay")
    start_rad = world.target("hand")
    world.apply_target("hand", start_rad + 0.01)
    world.advance(0.04)
    assert (world.target("hand") == start_rad).all()
    world.advance(0.01)
    assert (world.target("hand") == start_rad + 0.01).all()
