"""Start preconditions: a missing joint, an incompatible QoS or a clock mismatch is reported."""

import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import Image, JointState

from separation.core.errors import RequestRejectedError
from separation.ros.messages import Codec
from separation.ros.node_table import build_node_command
from separation.ros.prepare import prepare_run
from separation.trials import topics
from separation.trials.faults import DIVERGED
from separation.trials.options import SimOptions
from separation.trials.record import NodeStatus, Trial
from tests.graph import Run, monitor_graph, write_relaxed_timeout_config

SIM_TIME = ["--ros-args", "-p", "use_sim_time:=true"]


@pytest.fixture
def create_run_config(tmp_path):
    return lambda **options: prepare_run(
        SimOptions(out=tmp_path, robot=write_relaxed_timeout_config(tmp_path), **options)
    )


@contextmanager
def start_nodes(run_config, **extra_arguments):
    with ExitStack() as stack:
        for name, extra in extra_arguments.items():
            stack.enter_context(Run(*extra, command=build_node_command(run_config, name)))
        yield stack.enter_context(monitor_graph())


def subscribe_statuses(graph, *node_names):
    statuses = {
        node_name: NodeStatus(unmet_preconditions=("No status received.",))
        for node_name in node_names
    }
    for node_name in node_names:
        topic = topics.STATUS_TOPICS[node_name]
        graph.node.subscribe_record(
            topic, NodeStatus, lambda s, p=node_name: statuses.update({p: s})
        )
    return statuses


class CustomCell:
    """Replaces the cell node with best-effort publishers, as a user's own node might."""

    def __init__(self, graph, robot):
        self.order = list(range(6))
        self._node, self._codec, self._robot = graph.node, Codec(robot), robot
        message_types = {
            "hand/target": JointState,
            "skin/taxels": Image,
            "hand/joint_states": JointState,
        }
        self._publishers = {
            name: graph.node.create_publisher(message_type, name, qos_profile_sensor_data)
            for name, message_type in message_types.items()
        }
        graph.node.create_topic_subscription("hand/command", lambda _: None)
        graph.node.create_record_publisher(topics.STATUS_TOPICS[topics.CELL])(NodeStatus())
        graph.node.create_steady_timer(0.01, self._publish_readings)

    def _publish_readings(self):
        for name, publisher in self._publishers.items():
            values = np.zeros((4, 4)) if "skin" in name else np.arange(6) / 10
            message = self._codec.encode(name, values, self._node.get_time_ns())
            if "hand" in name:
                message.name = [message.name[i] for i in self.order]
                message.position = [message.position[i] for i in self.order]
            publisher.publish(message)


def test_policy_accepts_any_joint_order_and_reports_missing_joint(create_run_config):
    run_config = create_run_config()
    with start_nodes(run_config, policy=[], recorder=[]) as graph:
        statuses, cell = (
            subscribe_statuses(graph, "policy", "recorder"),
            CustomCell(graph, run_config.robot),
        )
        publish_trial = graph.node.create_record_publisher(topics.TRIAL_STATUS)
        graph.wait_until(
            lambda: (
                not statuses["policy"].unmet_preconditions
                and not statuses["recorder"].unmet_preconditions
            )
        )

        commands = []
        for number, cell.order in enumerate([[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]]):
            fields = {"index": 0, "task": "pellets", "target": 1, "policy": "", "policy_sha256": ""}
            trial = Trial(
                id=f"{run_config.run_id}/trial-{number}",
                start_ns=graph.node.get_time_ns() + 10**8,
                **fields,
            )
            publish_trial(trial.with_changes(state="running"))
            graph.wait_until(lambda trial=trial: graph.tick and graph.tick.trial == trial.id)
            commands.append((graph.tick.inputs, graph.tick.commands))
        assert commands[0] == commands[1]

        publish_trial(trial.with_changes(state="ended"))
        cell.order = [0, 1, 2, 3, 5]
        graph.wait_until(
            lambda: "no position for thumb_2" in " ".join(statuses["policy"].unmet_preconditions)
        )


def test_rearm_incompatible_command_qos_is_rejected(create_run_config):
    with start_nodes(create_run_config(), simulation=[]) as graph:
        unreliable = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        publisher = graph.node.create_publisher(JointState, "hand/command", unreliable)
        graph.wait_until(lambda: graph.safety_status and graph.safety_status.unmet_preconditions)
        with pytest.raises(
            RequestRejectedError, match=r"hand/command .* monitor .*best effort publisher"
        ):
            graph.call_service(topics.SAFETY_REARM)
        graph.node.destroy_publisher(publisher)
        assert graph.call_until_accepted(topics.SAFETY_REARM) == "Armed."


def test_run_mixed_use_sim_time_is_reported_and_starts_no_trial(create_run_config):
    run_config = create_run_config()
    with start_nodes(run_config, simulation=[], policy=SIM_TIME, recorder=[], trial=[]) as graph:
        reason = graph.wait_until(run_config.get_stop_reason).message
    assert "The policy and the trial node differ in use_sim_time" in reason
    assert "nothing arrives on /clock" in reason
    assert graph.trial is None


def test_hardware_node_use_sim_time_exits_with_error(create_run_config):
    run_config = create_run_config()
    assert (
        subprocess.run([*build_node_command(run_config, "cell"), *SIM_TIME], timeout=60).returncode
        == 1
    )
    assert "real clock" in run_config.get_stop_reason().message


DIVERGENCE_PATCH = """
import sys
if "separation.ros.nodes" in sys.orig_argv and "simulation" in sys.orig_argv:
    from separation.sim_bridge.pellets.world import PelletWorld
    enter_phase, velocities = PelletWorld.enter_phase, [1e12]
    def inject_velocity(world, phase):
        enter_phase(world, phase)
        if phase == "separate" and velocities:
            world.plant.pellet_velocities[0, 0, 0] = velocities.pop()
    PelletWorld.enter_phase = inject_velocity
"""


def test_sim_divergence_counts_as_fault_and_run_continues(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(DIVERGENCE_PATCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    arguments = ("sim", "--lockstep", "--trials", 2, "--out", tmp_path, "--json")
    with Run(*arguments, cwd=tmp_path) as run:
        status, result = run.wait_for_exit()
    assert (status, result["episodes"], result["trials"][0]["success"]) == (0, 2, False)
    assert [trial["fault"] for trial in result["trials"]] == [DIVERGED.message, None]
