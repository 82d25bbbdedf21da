"""A bag played into a live run's namespace, as `ros2 bag play` does."""

import json
import subprocess
from pathlib import Path

import pytest
from rosbags.rosbag2 import Reader

from separation.core.errors import RequestRejectedError
from separation.trials import topics
from tests.graph import (
    Run,
    monitor_graph,
    read_bag,
    run_json,
    start_real_time_simulation,
)


class BagPlayer:
    """Publishes a bag's serialised messages in a loop, 500 a second."""

    def __init__(self, node, bag):
        with Reader(Path(bag)) as reader:
            self._messages = [(c.topic, bytes(data)) for c, _, data in reader.messages()]
            names = {name.lstrip("/"): name for name in reader.topics}
        self._publishers = {
            full_name: node.create_topic_publisher(name if name in topics.TOPICS else full_name)
            for name, full_name in names.items()
        }
        self._node, self._index = node, 0
        self._timer = node.create_steady_timer(0.01, self._publish_batch)

    @property
    def loop_count(self):
        return self._index // len(self._messages)

    def close(self):
        self._node.destroy_timer(self._timer)
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _publish_batch(self):
        for _ in range(5):
            topic, data = self._messages[self._index % len(self._messages)]
            self._publishers[topic].publish(data)
            self._index += 1


@pytest.fixture(scope="module")
def foreign_bag(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("foreign")
    result = run_json("sim", "--lockstep", "--trials", 1, "--seed", 9, "--out", output_directory)
    return result["trials"][0]["bag"]


def wait_for_trial_end(run, graph, trial_id):
    graph.wait_until(lambda: f"{trial_id.rpartition('/')[2]}, target" in run.stderr)


def test_trial_during_playback_succeeds_and_records_only_live_messages(foreign_bag, tmp_path):
    with (
        start_real_time_simulation(tmp_path, "--trials", 0, "--json") as run,
        monitor_graph() as graph,
    ):
        run.wait_for("Ready")
        player = BagPlayer(graph.node, foreign_bag)
        graph.wait_until(lambda: player.loop_count)
        assert list(tmp_path.glob("*/trial-*")) == []
        trial_id = graph.call_until_accepted(topics.START_TRIAL, target=2)
        wait_for_trial_end(run, graph, trial_id)
        _, result = run.wait_for_exit(interrupt=True)
    (trial,) = result["trials"]
    assert (trial["target"], trial["judged_by"], trial["fault"]) == (2, "simulator", None)
    messages = read_bag(trial["bag"])
    assert {json.loads(m.data)["trial"] for m in messages["/policy/tick"]} == {trial_id}
    assert {json.loads(m.data)["id"] for m in messages["/trial/status"]} == {trial_id}
    for topic in ("/hand/joint_states", "/hand/command", "/skin/taxels"):
        assert min(m.header.stamp.sec for m in messages[topic]) > 10**9


def test_lockstep_run_during_playback_rejects_start_until_playback_ends(tmp_path):
    arguments = ("sim", "--lockstep", "--trials", 0, "--out", tmp_path)
    with Run(*arguments, "--json") as run, monitor_graph() as graph:
        run.wait_for("Ready")
        wait_for_trial_end(run, graph, first_id := graph.call_until_accepted(topics.START_TRIAL))
        player = BagPlayer(graph.node, tmp_path / first_id)
        graph.wait_until(lambda: player.loop_count)
        with pytest.raises(RequestRejectedError, match="/clock has a second publisher"):
            graph.call_service(topics.START_TRIAL)
        player.close()
        wait_for_trial_end(run, graph, graph.call_until_accepted(topics.START_TRIAL))
        _, result = run.wait_for_exit(interrupt=True)
    assert [(t["judged_by"], t["fault"]) for t in result["trials"]] == [("simulator", None)] * 2


def test_console_during_playback_shows_only_live_run(foreign_bag, tmp_path):
    with (
        Run("sim", "--lockstep", "--trials", 0, "--out", tmp_path) as run,
        monitor_graph() as graph,
    ):
        run.wait_for("Ready")
        graph.call_service(topics.SAFETY_STOP)
        with Run("operate", "--namespace", "/", stdin=subprocess.PIPE) as console:
            while "Disarmed" not in (line := console.process.stdout.readline()):
                assert line
            player = BagPlayer(graph.node, foreign_bag)
            graph.wait_until(lambda: player.loop_count > 1)
            output = console.process.communicate("quit\n", timeout=60)[0]
    assert "ARMED" not in output
    assert "trial-0001" not in output
