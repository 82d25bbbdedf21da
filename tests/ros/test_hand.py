"""The ros2_control hand driver against a scripted controller, over DDS."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState

from separation.commissioning.health_check import run_health_checks
from separation.core.errors import DeviceError
from separation.hardware.drivers.ros2_control import Config
from separation.hardware.robot_config import Timeouts, load_bundled_robot
from separation.hardware.signals import HAND_JOINTS
from separation.hardware.supervisor import SafetySupervisor
from separation.ros.hand import Ros2ControlHand
from separation.trials.topics import CONTROLLER_COMMANDS, TOPICS
from tests.graph import monitor_graph
from tests.hardware.drivers.bench import get_fault

ROBOT = load_bundled_robot("pellets").model_copy(update={"timeouts": Timeouts(reading_s=1.0)})
HAND = ROBOT.hand
NAMES = list(HAND.joint_names)


class Controller:
    def __init__(self, graph):
        self.state = {"name": NAMES, "position": [0.3] * 6, "effort": [0.25] * 6}
        self.age_s, self.received, self.graph = 0, [], graph
        node = graph.node
        self._states = node.create_topic_publisher("/states", TOPICS[HAND_JOINTS])
        node.create_topic_subscription(
            "/hand/commands", self.received.append, 10, CONTROLLER_COMMANDS
        )
        node.create_steady_timer(0.01, self._publish_state)

    def _publish_state(self):
        message = JointState(**self.state)
        message.header.stamp = self.graph.node.get_clock().now().to_msg()
        message.header.stamp.sec -= self.age_s
        self._states.publish(message)

    def add_publisher(self, names, period_s):
        """Publish zeros for `names` on the same topic."""
        node = self.graph.node
        publisher = node.create_topic_publisher("/states", TOPICS[HAND_JOINTS])

        def publish_zeros():
            message = JointState(name=names, position=[0.0] * len(names))
            message.header.stamp = node.get_clock().now().to_msg()
            publisher.publish(message)

        node.create_steady_timer(period_s, publish_zeros)

    def serve_joints_parameter(self, names):
        def handle_request(_, response):
            response.values = [Parameter("joints", value=names).get_parameter_value()]
            return response

        self.graph.node.create_service(GetParameters, "/hand/get_parameters", handle_request)

    def run_doctor(self, directory):
        """Return the hand's findings that are not ok, as "status: message"."""
        options = {"joint_states": "/states", "commands": "/hand/commands", "command_order": NAMES}
        hand = HAND.model_copy(update={"driver": {"name": "ros2_control", **options}})
        robot = ROBOT.model_copy(update={"hand": hand, "skin": None})
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(list, run_health_checks(robot, directory, None, None))
            self.graph.wait_until(future.done)
        findings = [f for f in future.result() if f.subject == "hand" and f.status != "ok"]
        return [f"{finding.status}: {finding.message}" for finding in findings]

    def send_commands(self, supervisor, command_rad, duration_s):
        """Poll and command `supervisor` until it latches or `duration_s` has passed."""
        deadline_s = time.monotonic() + duration_s

        def run_step():
            supervisor.poll()
            supervisor.apply_command("hand", np.array(command_rad), 0.0)
            return supervisor.fault or time.monotonic() > deadline_s

        self.graph.wait_until(run_step)

    def arm_supervisor(self, hand):
        self.wait_for_target(hand, 0.35)
        supervisor = SafetySupervisor(ROBOT, {"hand": hand}, time.monotonic)
        supervisor.poll()  # Takes any start-up error that has not been read yet.
        supervisor.rearm_actuators()
        return supervisor

    def wait_for_target(self, hand, expected):
        def has_target():
            with suppress(DeviceError):
                return np.allclose(hand.target(), expected)

        return self.graph.wait_until(has_target)


@pytest.fixture
def controller():
    with monitor_graph() as graph:
        yield Controller(graph)


def open_driver(**options):
    config = Config(joint_states="/states", commands="/hand/commands", **options)
    return closing(Ros2ControlHand(config, HAND))


def test_target_is_estimated_from_effort_and_tracks_displaced_hand(controller):
    with open_driver(command_order=NAMES[::-1]) as hand:
        controller.wait_for_target(hand, 0.3 + 0.25 / 5)
        assert controller.received == []
        sent_rad = 0.35 + np.arange(6) / 1000
        hand.send(sent_rad)
        assert list(controller.graph.wait_until(lambda: controller.received)[0].data) == [
            *sent_rad[::-1]
        ]
        controller.state |= {"position": [0.7] + [0.3] * 5}
        assert controller.wait_for_target(hand, [0.75, *sent_rad[1:]])


@pytest.mark.parametrize(
    ("order", "change", "cause"),
    [
        (None, lambda c: None, "has not reported its joint order"),
        (NAMES[:5], lambda c: None, "takes the joints"),
        (NAMES, lambda c: c.state.update(name=[*NAMES[:5], "x"]), "no position for thumb_3"),
        (NAMES, lambda c: c.state.update(name=list("abcdef")), "only for a, b, c"),
        (NAMES, lambda c: c.serve_joints_parameter(NAMES[::-1]), "but command_order has"),
        (NAMES, lambda c: setattr(c, "age_s", 60), "Synchronise the clocks"),
    ],
)
def test_read_misconfigured_controller_reports_cause(controller, order, change, cause):
    change(controller)
    with open_driver(command_order=order) as hand:
        assert controller.graph.wait_until(lambda: cause in get_fault(hand))


def test_read_other_robots_joint_states_are_ignored(controller):
    controller.add_publisher(["shoulder", "elbow"], 0.004)
    with open_driver(command_order=NAMES) as hand:
        supervisor = controller.arm_supervisor(hand)
        controller.send_commands(supervisor, [0.35] * 6, 2.5)
    assert supervisor.fault is None
    assert len(controller.received) > 20


@pytest.mark.parametrize("position_rad", [1.2, 0.3 - 2 * np.pi])
def test_supervisor_position_jump_latches_and_keeps_target(controller, position_rad):
    with open_driver(command_order=NAMES) as hand:
        supervisor = controller.arm_supervisor(hand)
        controller.send_commands(supervisor, [0.35] * 6, 0.2)
        controller.state |= {"position": [0.3] * 5 + [position_rad]}
        controller.send_commands(supervisor, [0.35] * 6, 10)
    assert "impossible reading: thumb_3 jumped" in supervisor.fault
    assert np.array([message.data for message in controller.received]) == pytest.approx(0.35)


def test_supervisor_deactivated_controller_latches(controller):
    """The scripted controller ignores commands, and reports a constant position and effort."""
    with open_driver(command_order=NAMES) as hand:
        supervisor = controller.arm_supervisor(hand)
        controller.send_commands(supervisor, [0.35] * 5 + [0.0], 10)
    assert "does not follow its targets: thumb_3" in supervisor.fault


EXTRA_JOINTS = [f"joint_{index}" for index in range(10)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda c: c.add_publisher(["elbow"], 0.01), None),
        (lambda c: c.add_publisher(NAMES, 0.1), "problem: A second publisher"),
        (lambda c: c.state.update(effort=[]), "problem: /states has no finite effort"),
        (lambda c: c.state.update(effort=[0.0] * 5 + [np.nan]), "effort for thumb_3, so"),
        (lambda c: c.serve_joints_parameter(NAMES + EXTRA_JOINTS), "takes the 16 joints"),
        (
            lambda c: c.state.update(name=NAMES + EXTRA_JOINTS, position=[0.3] * 16),
            "warning: /states lists 16 joints",
        ),
    ],
)
def test_doctor_misconfigured_controller_reports_finding(controller, tmp_path, change, expected):
    change(controller)
    findings = controller.run_doctor(tmp_path)
    assert [expected in finding for finding in findings] == [True] if expected else not findings
