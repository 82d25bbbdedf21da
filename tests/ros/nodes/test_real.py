"""`separation real` with the real drivers connected to protocol-level emulators."""

import json
import subprocess

import numpy as np
import pytest

from separation.hardware.part import PARTS
from separation.policies.pellets.compatibility import build_scene_settings
from separation.sim_bridge.pellets.scene import load_simulation_config
from separation.trials import topics
from separation.trials.record import load_trial
from tests.graph import Run, monitor_graph, read_bag, write_relaxed_timeout_config
from tests.policies.stubs import write_stub_policy
from tests.ros.nodes.emulated import start_emulators

ROBOTS = ("pellets", "regrasp-2f85")


def list_endpoints(graph, namespace):
    """Return every endpoint of a run's nodes: topic, direction, type and quality of service."""
    endpoints = set()
    for topic, _ in graph.node.get_topic_names_and_types():
        directions = {
            "publishes": graph.node.get_publishers_info_by_topic(topic),
            "subscribes": graph.node.get_subscriptions_info_by_topic(topic),
        }
        name = topic.removeprefix(f"{namespace}/")
        for direction, peers in directions.items():
            for peer in peers:
                is_run_node = peer.node_namespace == namespace and peer.node_name != "monitor"
                if is_run_node and not name.startswith("sim/") and name != "/parameter_events":
                    qos = peer.qos_profile
                    endpoints.add(
                        (name, direction, peer.topic_type, qos.reliability, qos.durability)
                    )
    return endpoints


def read_signal_layouts(bag, namespace):
    """Return each signal's message layout, and a sample value to compare magnitudes."""
    layouts, values = {}, {}
    for topic, messages in read_bag(bag).items():
        name = topic.removeprefix(f"{namespace}/")
        if (
            messages
            and hasattr(first := messages[0], "header")
            and not name.startswith(("sim/", "/"))
        ):
            keys = ("name", "height", "width", "encoding")
            layouts[name] = (first.header.frame_id, *(getattr(first, key, None) for key in keys))
            if hasattr(first, "encoding"):
                values[name] = np.max([np.abs(m.data.view("<f4")).max() for m in messages])
            elif hasattr(first, "pose"):
                values[name] = np.array([first.pose.position.x, first.pose.position.z])
            else:
                values[name] = first.position
    return layouts, values


@pytest.mark.parametrize("name", ROBOTS)
def test_emulated_run_matches_simulation_graph_and_completes_trial(name, tmp_path):
    options = (
        "--robot",
        write_relaxed_timeout_config(tmp_path, name),
        "--trials",
        1,
        "--out",
        tmp_path,
        "--json",
    )
    with (
        Run("sim", "--namespace", "a", *options) as simulated,
        Run("real", "--emulate", "--namespace", "b", *options) as emulated,
        monitor_graph("/a") as first,
        monitor_graph("/b") as second,
    ):
        graphs = []
        for graph, namespace in ((first, "/a"), (second, "/b")):
            graph.wait_until(lambda graph=graph: graph.tick and graph.tick.index > 20)
            graphs.append(list_endpoints(graph, namespace))
        results = [simulated.wait_for_exit(), emulated.wait_for_exit()]
    assert graphs[0] == graphs[1]
    assert len(graphs[0]) > 20

    signals = []
    for (status, result), namespace in zip(results, ("/a", "/b"), strict=True):
        (trial,) = result["trials"]
        assert (status, trial["fault"], trial["judged_by"]) == (0, None, "simulator")
        signals.append(read_signal_layouts(trial["bag"], namespace))
    (layouts, simulated_values), (emulated_layouts, emulated_values) = signals
    assert layouts == emulated_layouts
    for signal, values in simulated_values.items():
        # The same scene gives similar magnitudes; a wrong unit gives a ratio of 10 or more.
        ratio = np.linalg.norm(values) / np.linalg.norm(emulated_values[signal])
        assert 1 / 3 < ratio < 3, signal


@pytest.mark.realtime
def test_emulator_slow_scene_reset_causes_no_timeout(tmp_path):
    setup = load_simulation_config(None, PARTS["m3-nut"]).scene
    policy = write_stub_policy(tmp_path / "nut.onnx", settings=build_scene_settings(setup))
    options = ("--policy", policy, "--trials", 1, "--out", tmp_path, "--json")
    with Run("real", "--emulate", *options) as run:
        status, result = run.wait_for_exit()
    assert (status, result["trials"][0]["fault"]) == (0, None)


@pytest.fixture(scope="module")
def hand_cell(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("cell")
    with start_emulators(
        "pellets", output_directory, write_relaxed_timeout_config(output_directory)
    ) as robot_file:
        yield robot_file


def test_dry_run_logs_commands_and_sends_none(hand_cell, tmp_path):
    with monitor_graph(topics.HARDWARE_NAMESPACE) as graph:
        before = graph.wait_until(lambda: graph.truth)["moved_s"]
        with Run("real", "--robot", hand_cell, "--dry-run", "--out", tmp_path, "--json") as run:
            status, result = run.wait_for_exit()
            assert "separate  would send hand/command [" in run.stderr
        graph.wait_simulated_time(0.2)
        assert graph.truth["moved_s"] == before
    assert (status, result["episodes"], result["trials"][0]["judged_by"]) == (0, 0, "nobody")


def test_console_operator_arms_starts_labels_and_stops_trials(hand_cell, tmp_path):
    with (
        Run("real", "--robot", hand_cell, "--out", tmp_path, "--json") as run,
        Run("operate", stdin=subprocess.PIPE) as console,
        monitor_graph(topics.HARDWARE_NAMESPACE) as graph,
    ):

        def reply_to_prompt(prompt, line):
            while prompt not in (output_line := console.process.stdout.readline()):
                assert output_line, f"The console ended before {prompt!r}."
            print(line, file=console.process.stdin, flush=True)

        run.wait_for("Disarmed. In a second terminal: separation operate")
        reply_to_prompt("[next] number 1, target 1", "start")
        reply_to_prompt("Refused: The robot is disarmed", "ARM")
        reply_to_prompt("Armed.", "start 2")
        graph.wait_until(lambda: graph.trial and graph.trial.waiting_for)
        graph.wait_simulated_time(1.0)
        assert graph.trial.phase == "close"  # The hand stays open until the dive is confirmed.
        reply_to_prompt("Dive the open hand into the box, then type go.", "go")
        reply_to_prompt("Lift the hand out, then type go.", "go")
        reply_to_prompt("holding, target 2. Success?", "n")
        reply_to_prompt("trial-0001: failure", "start")
        reply_to_prompt("Dive the open hand", "asdf")
        reply_to_prompt("trial-0002: failure: Stopped by safety/stop.", "arm")
        # A stop must not queue behind a pending request.
        (trial_node := run.find_nodes()["trial"]).suspend()
        reply_to_prompt("Armed.", "start\n")
        reply_to_prompt("Stopped.", "arm")
        trial_node.resume()
        reply_to_prompt("Armed.", "quit")
        assert console.wait_for_exit()[0] == 0
        graph.wait_until(lambda: not graph.safety_status.armed)
        result = run.wait_for_exit(interrupt=True)[1]
    assert [trial["judged_by"] for trial in result["trials"][:2]] == ["operator", "nobody"]
    assert load_trial(next(tmp_path.glob("*/trial-0001"))).source == "hardware"


def test_trial_wrong_tool_yaw_faults_before_first_tick(tmp_path):
    with (
        start_emulators(
            "regrasp", tmp_path, write_relaxed_timeout_config(tmp_path, "regrasp-2f85")
        ) as robot_file,
        monitor_graph(topics.HARDWARE_NAMESPACE) as graph,
    ):
        robot = json.loads(robot_file.read_text())
        robot["arm"]["bar"]["tool_yaw_deg"] = 90
        robot_file.write_text(json.dumps(robot))
        with Run("real", "--robot", robot_file, "--out", tmp_path) as run:
            run.wait_for("Ready")
            graph.start_trial()
            trial = graph.wait_for_trial_end()
    assert "The tool is turned 90°" in trial.fault
    assert trial.ticks == 0
