"""Baseline for benchmarks/graph.py: two plain rclpy nodes that echo a reading as a command."""

import json
import statistics
import subprocess
import sys
import time

import rclpy
from sensor_msgs.msg import JointState

ROUNDS, PERIOD_S = 100, 0.05


def run_echo() -> None:
    node = rclpy.create_node("echo")
    commands = node.create_publisher(JointState, "bare/command", 10)
    node.create_subscription(JointState, "bare/reading", commands.publish, 10)
    rclpy.spin(node)


def run_source(peer: subprocess.Popen[bytes]) -> None:
    node = rclpy.create_node("source")
    readings = node.create_publisher(JointState, "bare/reading", 10)
    round_trips: list[tuple[int, int]] = []

    def publish_reading() -> None:
        message = JointState(name=[f"forefinger_{n}" for n in range(6)], position=[0.0] * 6)
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(time.time_ns(), 10**9)
        readings.publish(message)

    def on_command(message: JointState) -> None:
        stamp = message.header.stamp
        round_trips.append((stamp.sec * 10**9 + stamp.nanosec, time.time_ns()))

    node.create_subscription(JointState, "bare/command", on_command, 10)
    node.create_timer(PERIOD_S, publish_reading)
    while len(round_trips) < ROUNDS:
        rclpy.spin_once(node)
    peer.kill()
    round_trip_ms = (
        statistics.median(received_ns - sent_ns for sent_ns, received_ns in round_trips) / 1e6
    )
    print(json.dumps({"first_ns": round_trips[0][1], "round_trip_ms": round_trip_ms}))


if __name__ == "__main__":
    peer = None if sys.argv[1:] else subprocess.Popen([sys.executable, __file__, "echo"])
    rclpy.init()
    run_source(peer) if peer else run_echo()
