"""Driver for a ros2_control hand: subscribes to joint states and publishes position setpoints."""

import math
import time
from collections import deque
from collections.abc import Iterator
from itertools import compress
from typing import Any, Literal

import numpy as np
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from separation.core.errors import DeviceError
from separation.hardware.drivers.ros2_control import Config
from separation.hardware.drivers.worker import Worker
from separation.hardware.robot_config import HandConfig
from separation.hardware.safety import MAX_STEP_TICKS
from separation.hardware.signals import HAND_JOINTS, Array, is_finite
from separation.ros.publisher_conflict import PublisherConflictDetector
from separation.ros.session import open_standalone_node
from separation.trials.decoding import get_stamp_ns, select_joint_positions
from separation.trials.topics import CONTROLLER_COMMANDS, TOPICS

JOINT_QUERY_PERIOD_S = 0.5
MAX_CLOCK_SKEW_S = 1.0
TARGET_WINDOW_SAMPLE_COUNT = 20
STATE_QUEUE_DEPTH = 10
"""Joint state queue depth; above 1, so that other robots' messages do not evict the hand's."""
FIRST_STATE_TIMEOUT_S = 2.0
"""How long the topic may carry only other joints before the hand's are reported as missing."""


class Ros2ControlHand(Worker):
    """Implements `Hand` on the topics of an impedance controller, from a background thread.

    The controller holds its last setpoint, so the grip is kept when no command is sent.
    """

    def __init__(self, config: Config, hand: HandConfig) -> None:
        self._config, self._hand = config, hand
        self._command_indices: list[int] | None = None
        self._order_problem = "has not reported its joint order"
        self._sent_rad: Array | None = None
        self._samples: deque[tuple[Array, Array, Array | None]] = deque(
            maxlen=TARGET_WINDOW_SAMPLE_COUNT
        )
        """(position, deflection, last sent setpoint) in rad, for each recent joint state."""
        self._state_joint_count = 0
        self._joints_without_effort: list[str] = []
        self._controller_joints: tuple[str, ...] | None = None
        """The controller's `joints` parameter: empty if it has none, None until it responds."""
        self._order_requested = False
        self._first_state_deadline_s = math.inf
        self._publisher: Any = None
        if config.command_order is not None:
            self._set_joint_order(config.command_order)
        super().__init__(f"The hand on {config.joint_states}")

    def target(self) -> Array:
        """Return the controller's current setpoint in rad, shape (joint_count,).

        This is the last setpoint sent, unless position + effort / stiffness contradicts it.
        """
        sent_rad, samples, limits = self._sent_rad, list(self._samples), self._hand.limits
        if len(samples) < TARGET_WINDOW_SAMPLE_COUNT:
            if sent_rad is None:
                raise DeviceError(
                    f"{self._label} has sent too few joint states. Wait, and arm again."
                )
            return sent_rad
        positions_rad, deflections_rad, sent_history = zip(*samples, strict=True)
        max_deflection_rad = limits.max_deflection_rad
        # Use medians, so that a single outlier has no effect.
        if sent_rad is None:
            return np.median(
                positions_rad + np.clip(deflections_rad, -max_deflection_rad, max_deflection_rad),
                axis=0,
            )
        expected_rad = [sent_rad if target is None else target for target in sent_history]
        error_rad = np.median(np.add(positions_rad, deflections_rad) - expected_rad, axis=0)
        tolerance_rad = limits.max_step_rad
        # Widen the tolerance: without efforts, the deflection of a grip appears as an error.
        if self._joints_without_effort:
            tolerance_rad = max_deflection_rad + MAX_STEP_TICKS * limits.max_step_rad
        return np.where(np.abs(error_rad) <= tolerance_rad, sent_rad, sent_rad + error_rad)

    def check_setup(self) -> Iterator[tuple[Literal["warning", "problem"], str]]:
        """Yield the status and message of each `doctor` finding that `read` does not raise."""
        config = self._config
        if names := self._joints_without_effort:
            yield (
                "problem",
                f"{config.joint_states} has no finite effort for {', '.join(names)}, so a new run "
                "would drop the grip. Publish the impedance torque as effort.",
            )
        joint_count = len(self._hand.joint_names)
        if not self._controller_joints and self._state_joint_count > joint_count:
            yield (
                "warning",
                f"{config.joint_states} lists {self._state_joint_count} joints, but "
                f"hand.driver.command_order has {joint_count}, and the controller has no `joints` "
                f"parameter to compare. Check that {config.commands} takes {joint_count} values.",
            )

    def send(self, target: Array) -> None:
        command_indices = self._command_indices
        if command_indices is None:
            raise DeviceError(f"{self._label} has lost its controller. Start it, and re-arm.")
        self._sent_rad = target
        self._publisher.publish(Float64MultiArray(data=target[command_indices].tolist()))

    def stop(self) -> None:
        """Do nothing: without new commands, the controller holds its last setpoint."""

    def _serve(self) -> None:
        config = self._config
        with open_standalone_node("hand_driver") as (node, executor):
            self._node = node
            self._publisher = node.create_topic_publisher(config.commands, CONTROLLER_COMMANDS)
            self._conflict_detector = PublisherConflictDetector(node, config.joint_states)
            on_state: Any = self._on_state  # rclpy passes the message info to a second parameter.
            node.create_topic_subscription(
                config.joint_states, on_state, STATE_QUEUE_DEPTH, TOPICS[HAND_JOINTS]
            )
            controller = config.commands.rpartition("/")[0]
            self._parameter_client: Any = node.create_client(
                GetParameters, f"{controller}/get_parameters"
            )
            node.create_steady_timer(JOINT_QUERY_PERIOD_S, self._request_joint_order)
            while not self._closing.is_set():
                executor.spin_once(0.1)

    def _request_joint_order(self) -> None:
        """Query the controller's `joints` parameter, since the command array has no joint names."""
        if self._parameter_client.service_is_ready():
            self._order_requested = True
            future = self._parameter_client.call_async(GetParameters.Request(names=["joints"]))
            future.add_done_callback(self._on_joints_parameter)

    def _on_joints_parameter(self, future: Any) -> None:
        values = future.result().values
        self._controller_joints = names = tuple(values[0].string_array_value) if values else ()
        command_order = self._config.command_order
        if command_order is None:
            self._set_joint_order(names)
        elif names and _has_order_conflict(names, command_order):
            self._command_indices = None
            self._order_problem = (
                f"takes the {len(names)} joints {list(names)}, but command_order has the "
                f"{len(command_order)} joints {list(command_order)}"
            )
        else:
            self._set_joint_order(command_order)

    def _set_joint_order(self, names: tuple[str, ...]) -> None:
        expected_names = self._hand.joint_names
        if sorted(names) == sorted(expected_names):
            self._command_indices = [expected_names.index(name) for name in names]
        else:
            self._command_indices = None
            self._order_problem = f"takes the joints {list(names)}, not {list(expected_names)}"

    def _on_state(self, message: JointState, message_info: dict[str, Any]) -> None:
        names, config = self._hand.joint_names, self._config
        if set(names).isdisjoint(message.name):
            self._on_foreign_state(message)
            return
        self._state_joint_count = len(message.name)
        if not self._order_requested:
            self._request_joint_order()
        try:
            self._conflict_detector.check_message(message_info)
            joints_rad = np.array(select_joint_positions(config.joint_states, message, names))
            age_s = (self._node.get_time_ns() - get_stamp_ns(message)) / 1e9
            if abs(age_s) > MAX_CLOCK_SKEW_S:
                raise DeviceError(
                    f"{config.joint_states} is stamped {age_s:.1f} s from this machine's clock. "
                    "Synchronise the clocks, and run the controller without use_sim_time."
                )
            self._check_controller()
        except DeviceError as error:
            self._report_fault(str(error))
            return
        if is_finite(joints_rad):
            self._samples.append(
                (joints_rad, self._estimate_deflection_rad(message), self._sent_rad)
            )
        self._publish({HAND_JOINTS: joints_rad}, time.monotonic() - max(age_s, 0))

    def _on_foreign_state(self, message: JointState) -> None:
        """Ignore another robot's state, unless the hand's joints have never been published."""
        now_s = time.monotonic()
        deadline_s = min(self._first_state_deadline_s, now_s + FIRST_STATE_TIMEOUT_S)
        self._first_state_deadline_s = deadline_s
        if not self._state_joint_count and now_s > deadline_s:
            self._report_fault(
                f"{self._config.joint_states} has no position for "
                f"{', '.join(self._hand.joint_names)}, only for {', '.join(message.name)}. "
                "Start the hand's broadcaster, or correct hand.joint_names."
            )

    def _check_controller(self) -> None:
        """Raise DeviceError unless a controller subscribes and its joint order is known."""
        commands = self._config.commands
        if not self._publisher.get_subscription_count():
            # Discard the last setpoint, because a restarted controller may have a different one.
            self._sent_rad = None
            self._samples.clear()
            raise DeviceError(f"No node subscribes to {commands}. Start the hand's controller.")
        if self._command_indices is None:
            raise DeviceError(
                f"The hand's controller behind {commands} {self._order_problem}. Correct its "
                "`joints` parameter, or set hand.driver.command_order in the robot file."
            )

    def _estimate_deflection_rad(self, message: JointState) -> Array:
        """Return setpoint minus position per joint, as effort / stiffness (0 without effort)."""
        limits, efforts = self._hand.limits, dict(zip(message.name, message.effort, strict=False))
        torque_nm = np.array([efforts.get(name, np.nan) for name in self._hand.joint_names])
        finite_mask = np.isfinite(torque_nm)
        self._joints_without_effort = list(compress(self._hand.joint_names, ~finite_mask))
        return np.where(finite_mask, torque_nm, 0.0) / limits.stiffness_nm_rad


def _has_order_conflict(controller_joints: tuple[str, ...], command_order: tuple[str, ...]) -> bool:
    """Return whether the lengths or a shared joint's index differ. Other names may be aliases."""
    return len(controller_joints) != len(command_order) or any(
        actual != expected and actual in command_order
        for actual, expected in zip(controller_joints, command_order, strict=True)
    )
