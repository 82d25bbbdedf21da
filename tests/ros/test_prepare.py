"""Validation of run options, which happens before any node starts."""

import onnx
import pytest

from separation.cli.main import main
from separation.core.errors import ConfigError
from separation.hardware.robot_config import BUNDLED_ROBOTS
from separation.policies.runtime.policy_file import find_policy
from separation.ros.node_table import NODES, build_node_commands
from separation.ros.prepare import prepare_run
from separation.trials.options import (
    RealOptions,
    SimOptions,
    from_launch_arguments,
    get_option_help,
)
from separation.trials.run_config import RunConfig
from separation.trials.scheduler import TrialScheduler


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def input_files(working_directory):
    (working_directory / "cut.onnx").write_bytes(find_policy("pellets").read_bytes()[:5000])
    model = onnx.load(find_policy("pellets"))
    del model.metadata_props[:]
    onnx.save(model, working_directory / "foreign.onnx")
    (working_directory / "file").touch()
    text = (BUNDLED_ROBOTS / "pellets.yaml").read_text()
    (working_directory / "hand.yaml").write_text(text)
    (working_directory / "renamed.yaml").write_text(text.replace("thumb_3", "ring_3"))


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("sim --target 4", "Choose one of 1, 2, 3"),
        ("sim --target 0", "Choose one of 1, 2, 3"),
        ("sim --task regrasp --target 2", "Omit the target"),
        ("sim --task juggling", "pellets, regrasp"),
        ("sim --trials -1", "--trials is -1. Give a number from 0 to 100000"),
        ("sim --seed -1", "Give 0 or more"),
        ("sim --policy cut.onnx", "truncated"),
        ("sim --policy foreign.onnx", "without separation's metadata"),
        ("sim --policy absent.onnx", "no policy file absent.onnx"),
        ("sim --task regrasp --policy pellets", "pellets is for the task pellets, not regrasp"),
        ("sim --robot hand.yaml --policy regrasp", "regrasp is for the task regrasp, not pellets"),
        ("sim --robot absent.yaml", "Cannot read the robot file absent.yaml"),
        ("sim --robot renamed.yaml", "needs the joints thumb_3"),
        ("sim --robot hand.yaml --task regrasp", "is for the task pellets"),
        ("sim --out file/trials", "Cannot write file/trials"),
        ("sim --out /proc/trials", "Cannot write /proc/trials"),
        ("sim --namespace cell", "kept for hardware"),
        ("sim --namespace a-b", "not a namespace"),
        ("sim --robot ~nobody9/x.yaml", "Cannot read the robot file"),
        ("real", "needs a robot file"),
        ("real --robot hand.yaml", "no skin.driver"),
        ("simulate", "no command 'simulate'"),
    ],
)
def test_cli_invalid_run_option_exits_with_one_line_error(
    command_line, expected_text, input_files, working_directory, capsys
):
    assert main(command_line.split()) == 1
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    assert expected_text in errors
    assert not (working_directory / "trials").exists()


def test_real_continuous_force_policy_on_stepped_gripper_is_rejected(capsys):
    robot = BUNDLED_ROBOTS / "regrasp-2f85.yaml"
    assert main(["real", "--emulate", "--robot", str(robot), "--policy", "regrasp"]) == 1
    assert "regrasp-2f85" in capsys.readouterr().err
    assert main(["real", "--emulate", "--policy", "regrasp"]) == 1


def test_prepare_run_concurrent_runs_get_unique_directory_and_namespace():
    run_configs = [prepare_run(SimOptions()) for _ in range(3)]
    assert len({run_config.run_directory for run_config in run_configs}) == 3
    assert [run_config.namespace for run_config in run_configs] == ["/", "/sim2", "/sim3"]
    assert RunConfig.from_directory(run_configs[0].run_directory) == run_configs[0]
    with pytest.raises(ConfigError, match="Another run uses the namespace /sim2"):
        prepare_run(SimOptions(namespace="sim2"))


def test_node_commands_sim_and_emulation_differ_only_in_device_nodes():
    shared = {"policy", "recorder", "trial"}
    simulated = build_node_commands(prepare_run(SimOptions(task="regrasp")))
    emulated = build_node_commands(
        run_config := prepare_run(RealOptions(task="regrasp", emulate=True))
    )
    assert set(simulated) == shared | {"simulation"} <= set(NODES)
    assert set(emulated) == shared | {"cell", "emulator"} <= set(NODES)
    assert run_config.policy == "regrasp-2f85"


@pytest.mark.parametrize("trials", [0, 1])
def test_prepare_run_injected_fault_sets_trial_condition(trials):
    run_config = prepare_run(RealOptions(emulate=True, plant="delay", trials=trials))
    assert TrialScheduler(run_config).create_trial({}).condition == "planted delay"


def test_launch_arguments_parse_like_cli_options():
    arguments = {"target": "2", "trials": "", "use_sim_time": "true", "json": "True"}
    assert from_launch_arguments(SimOptions, arguments) == SimOptions(
        target=2, lockstep=True, json=True
    )
    assert all(get_option_help(SimOptions).values())
    assert all(get_option_help(RealOptions).values())
    with pytest.raises(ConfigError, match="target is 'two'"):
        from_launch_arguments(SimOptions, {"target": "two"})
    for typo in ("dry-run", "dryrun", "Dry_Run", "emulated"):
        with pytest.raises(ConfigError, match=f"no launch argument {typo}"):
            from_launch_arguments(RealOptions, {typo: "true"})
    assert from_launch_arguments(RealOptions, {"robot_ip": "x", "log_level": "x"}) == RealOptions()
    with pytest.raises(ConfigError, match="real clock"):
        from_launch_arguments(RealOptions, arguments)
