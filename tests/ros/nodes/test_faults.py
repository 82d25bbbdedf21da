"""The fault matrix: each device and each node fails during a trial, with the real drivers.

The emulators run in a separate process, so their state persists between runs as hardware's does.
"""

import re
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from sensor_msgs.msg import JointState

from separation.core.errors import RequestRejectedError
from separation.hardware.robot_config import load_robot
from separation.hardware.signals import ARM_JOINTS, GRIPPER_JOINTS, HAND_JOINTS, TICK_S
from separation.ros.messages import Codec
from separation.trials import topics
from separation.trials.record import NodeStatus, load_trial
from tests.graph import Run, monitor_graph, read_bag
from tests.ros.nodes.emulated import start_emulators

DEVICES = {"pellets": ("hand", "skin"), "regrasp": ("arm", "gripper", "gel")}
pytestmark = pytest.mark.realtime

GRIP_PHASE_AND_DEVICE = {"pellets": ("separate", "hand"), "regrasp": ("lift", "gripper")}
"""By task: a phase in which the robot moves while it holds the object, and the gripping device."""
MAX_STOP_DELAY_S = 0.2
MAX_SETUP_ATTEMPTS = 5
TIMEOUT_FAULT_PATTERN = r"stalled|silent|arrived for|ms late|answer|timeout_s"


class FaultBench:
    def __init__(self, task, robot_file, graph):
        self.task, self.robot_file, self.graph = task, robot_file, graph
        self.output_directory = robot_file.parents[1] / "runs"
        self.robot = load_robot(robot_file)
        self._run = None
        self._scene_trial_id = None
        graph.node.subscribe_record(
            topics.STATUS_TOPICS[topics.EVALUATOR],
            NodeStatus,
            lambda status: setattr(self, "_scene_trial_id", status.trial),
        )
        grip_device = GRIP_PHASE_AND_DEVICE[task][1]
        self._target_subscription = graph.node.create_polling_subscription(
            f"{grip_device}/target", 1
        )
        self._command_publisher = graph.node.create_topic_publisher(f"{grip_device}/command")

    @property
    def run(self):
        """The current run. A new one is started if there is none or it has exited."""
        if self._run is None or self._run.process.poll() is not None:
            self.end_run()
            self.graph.safety_status = self.graph.trial = None
            self._run = Run(
                "real", "--robot", self.robot_file, "--out", self.output_directory, "--json"
            )
            self._run.wait_for("Ready")
        return self._run

    def end_run(self):
        if self._run:
            self._run.__exit__()
            self._run = None

    def run_until_gripping(self):
        """Start a trial and return the run once the robot moves with the object in its grip.

        This set-up is repeated if a busy machine trips a timeout. Any other fault fails the test.
        """
        run, graph = self.run, self.graph
        for _ in range(MAX_SETUP_ATTEMPTS):
            self._start_trial()
            if graph.wait_for_phase(GRIP_PHASE_AND_DEVICE[self.task][0]):
                graph.wait_simulated_time(0.4)
                if graph.safety_status.armed and not graph.trial.fault:
                    self._grip_before_fault = self.measure_grip()
                    assert self._grip_before_fault > 0
                    return run
            assert re.search(TIMEOUT_FAULT_PATTERN, graph.wait_for_trial_end().fault)
        pytest.fail(f"No trial reached a grip. The last ended with: {graph.trial.fault}")

    def _start_trial(self):
        """Start a trial, with the policy suspended until the emulator has reset its scene.

        A hardware run does not wait for that reset.
        """
        graph, policy = self.graph, self.run.find_nodes()["policy"]
        policy.suspend()
        try:
            # Use a target of 3, so that the policy itself does not drop every pellet.
            trial_id = graph.start_trial(**({"target": 3} if self.task == "pellets" else {}))
            graph.wait_until(lambda: self._scene_trial_id == trial_id)
        finally:
            policy.resume()

    def measure_grip(self):
        """Return the simulator's count of held pellets, or the gripper's force in newtons."""
        return self.graph.truth["count" if self.task == "pellets" else "force_n"]

    def assert_stopped_with_grip(self, failed_s):
        graph = self.graph
        graph.wait_until(lambda: graph.truth["time_s"] > failed_s + 0.8)
        for device, moved_s in graph.truth["moved_s"].items():
            print(f"The {device} was last commanded {moved_s - failed_s:.2f} s after the fault.")
            assert moved_s - failed_s <= MAX_STOP_DELAY_S, device
        assert self.measure_grip() > 0
        if self.task == "regrasp":  # The pellet policy drops pellets until the moment of the fault.
            assert self.measure_grip() == pytest.approx(self._grip_before_fault, rel=0.01)
        return graph.truth["targets"]

    def assert_rearm_keeps_grip(self, targets, tolerance=1e-4):
        """Re-arm, send the published setpoint as a controller would, and check the grip."""
        graph, grip_device = self.graph, GRIP_PHASE_AND_DEVICE[self.task][1]
        graph.call_until_accepted(topics.SAFETY_REARM)
        graph.wait_simulated_time(0.3)
        assert graph.truth["targets"] == targets
        grip = self.measure_grip()
        published = np.array(self._target_subscription.take_latest().position)
        graph.wait_until(lambda: self._command_publisher.get_subscription_count())
        command = Codec(self.robot).encode(
            f"{grip_device}/command", published, graph.node.get_time_ns()
        )
        self._command_publisher.publish(command)
        graph.wait_simulated_time(20 * TICK_S)
        assert graph.safety_status.armed, graph.safety_status.fault
        print(f"The grip was {grip} before the command and {self.measure_grip()} after it.")
        if self.task == "regrasp":
            assert self.measure_grip() == pytest.approx(grip, rel=0.01)
        else:  # A pellet at the edge of a pad may still roll off; a released grip holds none.
            assert self.measure_grip() >= max(grip - 1, 1)
        assert published == pytest.approx(targets[grip_device], abs=tolerance + 1e-12)


@pytest.fixture(scope="module")
def bench(request, tmp_path_factory):
    with (
        start_emulators(request.param, tmp_path_factory.mktemp("cell")) as robot_file,
        monitor_graph(topics.HARDWARE_NAMESPACE) as graph,
    ):
        bench = FaultBench(request.param, robot_file, graph)
        yield bench
        bench.end_run()


@pytest.fixture(autouse=True)
def end_unfinished_trial(bench):
    """After a failed assertion, keep its trial from affecting the next test or attempt."""
    yield
    if bench.graph.trial and bench.graph.trial.state != "ended":
        bench.end_run()


@contextmanager
def inject_link_fault(graph, device, link):
    try:
        yield float(graph.call_service(topics.EMULATOR_FAULT, **{device: link}))
    finally:
        graph.call_service(topics.EMULATOR_FAULT, **{device: "healthy"})


@pytest.mark.parametrize("link", ["silent", "disconnected", "garbage"])
@pytest.mark.parametrize(
    ("bench", "device"),
    [(task, device) for task in DEVICES for device in DEVICES[task]],
    indirect=["bench"],
    scope="module",
)
def test_cell_device_link_fault_stops_robot_and_keeps_grip(bench, device, link):
    graph = bench.graph
    bench.run_until_gripping()
    with inject_link_fault(graph, device, link) as failed_s:
        trial = graph.wait_for_trial_end()
        targets = bench.assert_stopped_with_grip(failed_s)
        with pytest.raises(RequestRejectedError):
            graph.call_service(topics.SAFETY_REARM)
        # The other devices keep publishing.
        assert len(graph.safety_status.unmet_preconditions) == 1
    assert f"{device} " in trial.fault
    assert trial.success is False
    assert load_trial(bench.output_directory / trial.id) == trial
    assert read_bag(bench.output_directory / trial.id)["/cell/policy/tick"]

    graph.wait_until(lambda: not graph.safety_status.unmet_preconditions)
    graph.wait_simulated_time(0.3)
    assert not graph.safety_status.armed
    # The hand re-arms from the last target sent, which a failed link may not have delivered.
    bench.assert_rearm_keeps_grip(targets, 0.02 if device == "hand" else 1e-4)


@pytest.mark.parametrize(
    ("bench", "signal_name"),
    [("pellets", HAND_JOINTS), ("regrasp", ARM_JOINTS), ("regrasp", GRIPPER_JOINTS)],
    indirect=["bench"],
    scope="module",
)
def test_cell_second_joint_publisher_latches_and_blocks_arming(bench, signal_name):
    graph, robot = bench.graph, bench.robot
    device = signal_name.partition("/")[0]
    topic_name = robot.hand.driver["joint_states"] if robot.hand else signal_name
    max_step = {"hand": 0.06, "arm": 0.0225, "gripper": 0.0075}[device]
    zeros = np.zeros(robot.get_signal_shapes()[signal_name])
    bench.run_until_gripping()
    subscription = graph.node.create_polling_subscription(f"{device}/target", 10_000)
    graph.wait_until(subscription.take_latest)
    publisher = graph.node.create_publisher(JointState, topic_name, 1)
    codec = Codec(robot)
    timer = graph.node.create_steady_timer(
        0.1, lambda: publisher.publish(codec.encode(signal_name, zeros, graph.node.get_time_ns()))
    )
    try:
        fault = graph.wait_for_trial_end().fault
        graph.wait_until(
            lambda: "second publisher" in " ".join(graph.safety_status.unmet_preconditions)
        )
        with pytest.raises(
            RequestRejectedError, match=f"second publisher .*{topic_name}.* monitor"
        ):
            graph.call_service(topics.SAFETY_REARM)
    finally:
        graph.node.destroy_timer(timer)
        graph.node.destroy_publisher(publisher)
    # The first foreign message can arrive before the graph lists its publisher.
    assert "second publisher" in fault or "impossible reading" in fault
    targets = [
        codec.decode(f"{device}/target", message) for message, _ in subscription.take_messages()
    ]
    graph.node.destroy_subscription(subscription.subscription)
    assert np.abs(np.diff(targets, axis=0)).max() <= max_step + 1e-9
    graph.wait_until(lambda: not graph.safety_status.unmet_preconditions)


@pytest.mark.parametrize("node", ["policy", "cell", "recorder", "trial"])
@pytest.mark.parametrize("bench", DEVICES, indirect=True, scope="module")
def test_run_killed_node_stops_robot_and_keeps_grip(bench, node):
    graph = bench.graph
    process = bench.run.find_nodes()[node]
    run = bench.run_until_gripping()
    failed_s = float(graph.call_service(topics.EMULATOR_FAULT))
    process.send_signal(signal.SIGKILL)
    targets = bench.assert_stopped_with_grip(failed_s)
    status, result = run.wait_for_exit()
    assert (status, run.list_live_processes()) == (1, [])
    assert f"error: The {node} node died of SIGKILL" in run.stderr
    trial = result["trials"][-1]
    assert trial["success"] is False
    assert f"The {node} node died" in trial["fault"]
    assert read_bag(Path(trial["bag"]))["/cell/policy/tick"]

    # The next launch is disarmed, and re-arms from the existing grip.
    assert bench.run is not run
    assert not graph.wait_until(lambda: graph.safety_status).armed
    bench.assert_rearm_keeps_grip(targets)
