"""End-to-end simulation runs over DDS."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

from separation.core.errors import RequestRejectedError
from separation.policies.runtime.policy_file import Policy
from separation.trials import topics
from separation.trials.bag import DATA_FILE
from separation.trials.record import load_trial
from tests.graph import (
    Run,
    monitor_graph,
    read_bag,
    run_json,
    start_real_time_simulation,
    wait_until,
)


def read_ticks(bag):
    return [json.loads(message.data) for message in read_bag(bag)["/policy/tick"]]


@pytest.fixture(scope="module")
def lockstep_result(tmp_path_factory):
    return run_json("sim", "--lockstep", "--seed", 5, "--out", tmp_path_factory.mktemp("out"))


def test_sim_default_run_evaluates_each_target(lockstep_result):
    assert (
        lockstep_result["task"],
        lockstep_result["episodes"],
        lockstep_result["missed_ticks"],
    ) == ("pellets", 3, 0)
    for target, trial in enumerate(lockstep_result["trials"], start=1):
        assert (trial["target"], trial["judged_by"], trial["fault"]) == (target, "simulator", None)
        assert not trial["success"] or trial["figures"]["count"] == target
    assert (
        lockstep_result["success_rate"]
        == np.mean([t["success"] for t in lockstep_result["trials"]])
        > 0
    )


def test_bag_contains_every_tick_and_command(lockstep_result):
    for trial in lockstep_result["trials"]:
        messages, ticks = read_bag(trial["bag"]), read_ticks(trial["bag"])
        assert [tick["index"] for tick in ticks] == list(
            range(load_trial(Path(trial["bag"])).ticks)
        )
        assert sum(tick["phase"] == "separate" for tick in ticks) == 100
        sent = [message.position.tolist() for message in messages["/hand/command"]]
        assert sent == [tick["commands"]["hand/command"] for tick in ticks]
        assert all(
            topic_messages
            for topic, topic_messages in messages.items()
            if topic != topics.DIAGNOSTICS
        )


def test_bag_contains_policy_hash_and_robot_file(lockstep_result):
    bag = Path(lockstep_result["trials"][0]["bag"])
    status = json.loads(read_bag(bag)["/trial/status"][-1].data)
    assert status["policy_sha256"] == Policy("pellets").sha256
    assert status["success"] == lockstep_result["trials"][0]["success"]
    with (bag / DATA_FILE).open("rb") as file:
        (robot,) = make_reader(file).iter_attachments()
    assert b"max_torque_nm" in robot.data


def test_lockstep_equal_seeds_beside_other_run_give_equal_commands(lockstep_result, tmp_path):
    with Run("sim", "--lockstep", "--trials", 1000, "--out", tmp_path) as other:
        other.wait_for("Ready")
        repeated_result = run_json("sim", "--lockstep", "--seed", 5, "--out", tmp_path)
    for first, second in zip(lockstep_result["trials"], repeated_result["trials"], strict=True):
        ticks = [json.loads(m.data) for m in read_bag(second["bag"])["/sim2/policy/tick"]]
        assert [tick["commands"] for tick in ticks] == [
            t["commands"] for t in read_ticks(first["bag"])
        ]


def test_lockstep_trial_after_abort_repeats_commands_of_undisturbed_run(lockstep_result, tmp_path):
    arguments = ("sim", "--lockstep", "--seed", 5, "--trials", 0, "--out", tmp_path, "--json")
    with Run(*arguments) as run, monitor_graph() as graph:
        graph.start_trial()
        assert graph.wait_for_phase("squeeze")
        graph.call_service(topics.STOP_TRIAL)
        assert graph.wait_for_trial_end().fault
        graph.start_trial()
        graph.wait_for_trial_end()
        _, result = run.wait_for_exit(interrupt=True)
    expected, actual = (
        [
            tick["commands"]
            for tick in read_ticks(run_result["trials"][1]["bag"])
            if tick["phase"] != "open"
        ]
        for run_result in (lockstep_result, result)
    )
    assert actual == expected


@pytest.mark.parametrize("policy", ["regrasp", "regrasp-2f85"])
def test_sim_regrasp_policy_completes_trials(policy, tmp_path):
    result = run_json("sim", "--lockstep", "--policy", policy, "--trials", 2, "--out", tmp_path)
    assert [(t["judged_by"], t["fault"]) for t in result["trials"]] == [("simulator", None)] * 2
    assert result["task"] == "regrasp"
    assert result["mean_attempts"] >= 0
    assert read_bag(result["trials"][0]["bag"])["/gel/shear"][0].encoding == "32FC2"


def test_stop_service_ends_trial_and_blocks_start_until_rearm(tmp_path):
    with (
        start_real_time_simulation(tmp_path, "--trials", 0, "--json") as run,
        monitor_graph() as graph,
    ):
        run.wait_for("Ready")
        for invalid_arguments in ({"target": 9}, {"target": True}, {"target": "2"}, {"goal": 2}):
            with pytest.raises(RequestRejectedError, match=r"does not support|not goal"):
                graph.call_service(topics.START_TRIAL, **invalid_arguments)
        for service in (topics.SAFETY_STOP, topics.STOP_TRIAL):
            graph.start_trial(target=2)
            assert graph.wait_for_phase("withdraw")
            with pytest.raises(RequestRejectedError, match="under way"):
                graph.call_service(topics.START_TRIAL)
            graph.call_service(service)
            assert graph.wait_for_trial_end().fault == f"Stopped by {service}."
            graph.wait_simulated_time(0.3)
            with pytest.raises(RequestRejectedError, match="disarmed"):
                graph.call_service(topics.START_TRIAL)
        status, result = run.wait_for_exit(interrupt=True)
    assert (status, result["episodes"], result["success_rate"]) == (130, 2, 0.0)


def test_trial_suspended_recorder_aborts_trial(tmp_path):
    with start_real_time_simulation(tmp_path, "--trials", 0) as run, monitor_graph() as graph:
        run.wait_for("Ready")
        recorder = run.find_nodes()["recorder"]
        graph.start_trial()
        graph.wait_until(lambda: graph.trial.moving)
        recorder.suspend()
        graph.wait_until(lambda: graph.trial.over)
        recorder.resume()
        trial = graph.wait_for_trial_end()
    assert "The recorder saved nothing" in trial.fault
    assert load_trial(tmp_path / trial.id).fault == trial.fault
    assert len(read_ticks(tmp_path / trial.id)) >= trial.ticks > 0


@pytest.mark.parametrize(
    "stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGTSTP]
)
def test_run_stop_signal_leaves_no_process_and_readable_bag(stop_signal, tmp_path):
    with start_real_time_simulation(tmp_path) as run, monitor_graph() as graph:
        graph.wait_until(lambda: graph.tick and graph.tick.index > 5)
        assert len(run.find_nodes()) == 4
        run.process.send_signal(stop_signal)
        wait_until(lambda: not run.list_live_processes() and run.process.poll() is not None)
        assert "Traceback" not in run.stderr
        graph.wait_until(lambda: not graph.safety_status.armed)
    (bag,) = tmp_path.glob("*/trial-*")
    assert len(read_ticks(bag)) > 5
    assert load_trial(bag).fault


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_recorder_stop_signal_loses_under_one_second(stop_signal, tmp_path):
    with start_real_time_simulation(tmp_path, "--json") as run, monitor_graph() as graph:
        recorder = graph.wait_until(lambda: run.find_nodes().get("recorder"))
        last_index = graph.wait_until(
            lambda: graph.tick and graph.tick.index >= 50 and graph.tick.index
        )
        recorder.send_signal(stop_signal)
        status, result = run.wait_for_exit()
    (trial,) = result["trials"]
    assert (status, trial["success"]) == (1, False)
    assert "The recorder node" in trial["fault"]
    assert (Path(trial["bag"]).name == "recovered") == (stop_signal == signal.SIGKILL)
    indices = [tick["index"] for tick in read_ticks(trial["bag"])]
    assert indices == list(range(len(indices)))
    assert result["latency_ms"]["p50"] > 0
    assert indices[-1] >= last_index - (20 if stop_signal == signal.SIGKILL else 0)


def test_rearm_before_trial_node_sees_stop_is_rejected(tmp_path):
    with start_real_time_simulation(tmp_path, "--trials", 0) as run, monitor_graph() as graph:
        graph.start_trial()
        assert graph.wait_for_phase("separate")
        (node := run.find_nodes()["trial"]).suspend()
        graph.call_service(topics.SAFETY_STOP)
        with pytest.raises(RequestRejectedError, match="has not ended yet"):
            graph.call_service(topics.SAFETY_REARM)
        node.resume()
        assert graph.wait_for_trial_end().fault == "Stopped by safety/stop."
        node.terminate()
        assert run.wait_for_exit()[0] == 130


@pytest.mark.realtime
def test_cell_suspended_policy_latches_and_drops_late_commands(tmp_path):
    with Run("sim", "--trials", 0, "--out", tmp_path, "--json") as run, monitor_graph() as graph:
        policy = graph.wait_until(lambda: run.find_nodes().get("policy"))
        graph.wait_until(lambda: graph.start_trial() and graph.wait_for_phase("separate"))
        targets = graph.node.create_polling_subscription("hand/target", 1000)
        policy.suspend()
        graph.wait_simulated_time(1.0)
        assert not graph.safety_status.armed
        assert "No hand/command arrived" in graph.safety_status.fault
        policy.resume()
        graph.wait_simulated_time(0.5)
        applied = [tuple(message.position) for message, _ in targets.take_messages()]
        # Skip the first 0.2 s: 20 messages at the cell's 100 Hz.
        assert len(set(applied[20:])) == 1
        assert not graph.safety_status.armed
