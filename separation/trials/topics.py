"""The topic table: the message type and quality of service of every topic, written once."""

from dataclasses import dataclass
from enum import Enum

from separation.hardware import signals
from separation.hardware.robot_config import RobotConfig

HARDWARE_NAMESPACE = "/cell"

TRIAL_STATUS, NEXT_TRIAL = "trial/status", "trial/next"
ORDER_STATUS, ORDER_ARRIVED = "order/status", "order/arrived"
POLICY_TICK, POLICY_ESTIMATES = "policy/tick", "policy/estimates"
TRUTH = signals.TRUTH_PREFIX + "truth"
DIAGNOSTICS, CLOCK = "/diagnostics", "clock"
"""`CLOCK` is relative to the namespace, so that two simulations do not share a clock."""

CELL, POLICY, RECORDER, EVALUATOR = "cell", "policy", "recorder", "referee"
STATUS_TOPICS = {
    CELL: "safety/state",
    POLICY: "policy/status",
    RECORDER: "recorder/status",
    EVALUATOR: signals.TRUTH_PREFIX + "status",
}
"""The topic on which each node publishes its `NodeStatus`."""

START_TRIAL, STOP_TRIAL = "trial/start", "trial/stop"
CONTINUE_TRIAL, JUDGE_TRIAL = "trial/continue", "trial/judge"
EMULATOR_FAULT = signals.TRUTH_PREFIX + "fault"
SAFETY_STOP, SAFETY_REARM = "safety/stop", "safety/rearm"


class QosPreset(Enum):
    SENSOR = "sensor"
    """Reliable publisher and best-effort subscriber, so that both match a peer of any QoS."""
    COMMAND = "command"
    """Reliable and volatile."""
    LATCHED = "latched"
    """Reliable and transient-local."""


@dataclass(frozen=True)
class Topic:
    type: str
    qos_preset: QosPreset
    depth: int = 10


JOINTS, IMAGE = "sensor_msgs/msg/JointState", "sensor_msgs/msg/Image"
POSE, JSON = "geometry_msgs/msg/PoseStamped", "std_msgs/msg/String"

TOPICS = {
    signals.HAND_JOINTS: Topic(JOINTS, QosPreset.SENSOR),
    signals.HAND_COMMAND: Topic(JOINTS, QosPreset.COMMAND),
    signals.HAND_TARGET: Topic(JOINTS, QosPreset.SENSOR),
    signals.SKIN_TAXELS: Topic(IMAGE, QosPreset.SENSOR),
    signals.ARM_JOINTS: Topic(JOINTS, QosPreset.SENSOR),
    signals.ARM_POSE: Topic(POSE, QosPreset.SENSOR),
    signals.ARM_COMMAND: Topic(POSE, QosPreset.COMMAND),
    signals.ARM_TARGET: Topic(POSE, QosPreset.SENSOR),
    signals.GRIPPER_JOINTS: Topic(JOINTS, QosPreset.SENSOR),
    signals.GRIPPER_COMMAND: Topic(JOINTS, QosPreset.COMMAND),
    signals.GRIPPER_TARGET: Topic(JOINTS, QosPreset.SENSOR),
    signals.GEL_SHEAR: Topic(IMAGE, QosPreset.SENSOR),
    signals.CONTACT_MAP: Topic(IMAGE, QosPreset.SENSOR),
    TRUTH: Topic(JSON, QosPreset.SENSOR),
    POLICY_TICK: Topic(JSON, QosPreset.LATCHED, depth=100),
    POLICY_ESTIMATES: Topic(JSON, QosPreset.COMMAND),
    TRIAL_STATUS: Topic(JSON, QosPreset.LATCHED, depth=1),
    NEXT_TRIAL: Topic(JSON, QosPreset.LATCHED, depth=1),
    ORDER_STATUS: Topic(JSON, QosPreset.LATCHED, depth=1),
    **{name: Topic(JSON, QosPreset.LATCHED, depth=1) for name in STATUS_TOPICS.values()},
    DIAGNOSTICS: Topic("diagnostic_msgs/msg/DiagnosticArray", QosPreset.COMMAND),
    CLOCK: Topic("rosgraph_msgs/msg/Clock", QosPreset.SENSOR),
}
CONTROLLER_COMMANDS = Topic("std_msgs/msg/Float64MultiArray", QosPreset.COMMAND)
"""Command topic of a ros2_control hand. The robot file gives the topic name."""


def list_required_topics(robot: RobotConfig) -> list[str]:
    """Return the topics that every trial's bag must contain."""
    statuses = [STATUS_TOPICS[node_name] for node_name in (CELL, POLICY)]
    return [*robot.get_signal_shapes(), POLICY_TICK, POLICY_ESTIMATES, TRIAL_STATUS, *statuses]
