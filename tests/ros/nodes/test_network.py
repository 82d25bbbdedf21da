"""Network isolation: other hosts cannot reach a run, and a simulation cannot command a robot."""

import os
import shutil
import subprocess
import sys

import pytest

from separation.core.errors import ConfigError
from separation.hardware.drivers.ros2_control import MAX_DOMAIN_ID, require_ros
from separation.ros.middleware import find_loopback_profile
from separation.trials import topics
from tests.graph import Run, monitor_graph, run_json, write_relaxed_timeout_config
from tests.ros.nodes.emulated import start_emulators

LOCAL_ADDRESS, REMOTE_ADDRESS = "192.0.2.1", "192.0.2.2"
"""The ends of a veth pair between two network namespaces that the test creates."""
LISTENER = """
import sys, time, rclpy
from sensor_msgs.msg import JointState
rclpy.init()
node, messages = rclpy.create_node("listener"), []
node.create_subscription(JointState, sys.argv[1], messages.append, 1)
deadline = time.monotonic() + float(sys.argv[2])
while not messages and time.monotonic() < deadline:
    rclpy.spin_once(node, timeout_sec=0.05)
print("received" if messages else "timeout")
"""
TALKER = """
import rclpy
from sensor_msgs.msg import JointState
rclpy.init()
node = rclpy.create_node("talker")
publisher = node.create_publisher(JointState, "/control", 1)
node.create_timer(0.05, lambda: publisher.publish(JointState()))
rclpy.spin(node)
"""
OPEN_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="laboratory" is_default_profile="true">
    <rtps><useBuiltinTransports>true</useBuiltinTransports></rtps>
  </participant>
</profiles>
"""


def create_default_environment(**overrides):
    """Return the environment without the loopback profile's variables, plus `overrides`."""
    prefixes = ("FASTRTPS_", "FASTDDS_", "ROS_AUTOMATIC", "SKIP_DEFAULT")
    return {k: v for k, v in os.environ.items() if not k.startswith(prefixes)} | overrides


@pytest.fixture(scope="module")
def hosts():
    """Yield the command prefixes that enter the local and the remote network namespace."""
    if not shutil.which("ip") or subprocess.run(["unshare", "-n", "true"]).returncode:
        pytest.skip("Needs iproute2, and permission to make network namespaces.")
    holder_command = ["unshare", "-n", "sh", "-c", "echo; exec cat"]
    holders = [
        subprocess.Popen(holder_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for _ in "ab"
    ]
    for holder in holders:
        holder.stdout.readline()
    prefixes = [["nsenter", "-n", "-t", str(holder.pid)] for holder in holders]
    veth_command = f"ip link add eth0 type veth peer name eth0 netns {holders[1].pid}"
    subprocess.run([*prefixes[0], *veth_command.split()], check=True)
    for prefix, address in zip(prefixes, (LOCAL_ADDRESS, REMOTE_ADDRESS), strict=True):
        script = f"ip addr add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up"
        subprocess.run(
            [*prefix, "sh", "-ec", f"{script}; ip route add default dev eth0"], check=True
        )
    yield prefixes
    for holder in holders:
        holder.communicate()


def run_listener(prefix, topic, timeout_s, **environment):
    command = [*prefix, sys.executable, "-c", LISTENER, topic, str(timeout_s)]
    return subprocess.check_output(
        command, env=create_default_environment(**environment), text=True
    ).strip()


@pytest.mark.parametrize("name", ["pellets", "regrasp-2f85"])
def test_run_topics_reach_local_host_but_not_remote_host(hosts, name, tmp_path):
    local, remote = hosts
    topic = "/hand/joint_states" if name == "pellets" else "/arm/joint_states"
    arguments = (
        "--trials",
        0,
        "--robot",
        write_relaxed_timeout_config(tmp_path, name),
        "--out",
        tmp_path,
    )
    environment = create_default_environment(
        ROS_STATIC_PEERS=REMOTE_ADDRESS, ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET"
    )
    environment["ROS2_EASY_MODE"] = REMOTE_ADDRESS
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").write_text(OPEN_PROFILE)
    (tmp_path / "DEFAULT_FASTDDS_PROFILES.xml").write_text(OPEN_PROFILE)
    with (
        Run("real", "--emulate", *arguments, prefix=local, env=environment, cwd=tmp_path) as run,
        Run(
            command=[sys.executable, "-c", TALKER], prefix=local, env=create_default_environment()
        ) as talker,
    ):
        run.wait_for("Ready")
        assert run_listener(local, topic, 30) == "received"
        # Control: the veth pair carries DDS, so the timeout below is caused by the profile.
        assert run_listener(remote, "/control", 30, ROS_STATIC_PEERS=LOCAL_ADDRESS) == "received"
        assert run_listener(remote, topic, 2, ROS_STATIC_PEERS=LOCAL_ADDRESS) == "timeout"

        talker.wait_for_exit(interrupt=True)
        sockets = subprocess.check_output([*local, "ss", "-Hlntu"], text=True).splitlines()
        addresses = {line.split()[4].rpartition(":")[0] for line in sockets}
        assert addresses
        assert all(address.startswith("127.") for address in addresses), sockets


def test_run_with_unloadable_profile_refuses_to_start(hosts, tmp_path):
    _, profile_path = find_loopback_profile()
    broken_path = tmp_path / "broken.xml"
    broken_path.write_text(profile_path.read_text().replace("leaseAnnouncement", "unknown"))
    replace_profile = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    prefix = [*hosts[0], "unshare", "-m", "sh", "-c", replace_profile, "-"]
    command = [sys.executable, "-m", "separation", "sim", "--lockstep", "--out", tmp_path]
    result = subprocess.run(
        [*prefix, broken_path, profile_path, *command], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "error: A ROS node listens on " in result.stderr
    assert not list(tmp_path.rglob("*.mcap"))


def test_loopback_profiles_differ_only_in_heartbeat_spelling():
    directory = find_loopback_profile()[1].parent
    version_2 = (directory / "loopback.xml").read_text()
    version_3 = (directory / "loopback_fastdds3.xml").read_text()
    assert version_2.replace("heartbeatPeriod", "heartbeat_period") == version_3


def test_run_highest_domain_id_is_accepted_and_next_is_rejected(hosts, monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(MAX_DOMAIN_ID))
    arguments = ("sim", "--lockstep", "--trials", 1, "--out", tmp_path)
    with Run(*arguments, prefix=hosts[0]) as run:
        assert run.process.wait() == 0
    monkeypatch.setenv("ROS_DOMAIN_ID", "232")
    with pytest.raises(ConfigError, match="from 0 to 231"):
        require_ros()


def test_simulation_beside_live_cell_sends_it_no_command(tmp_path):
    robot = write_relaxed_timeout_config(tmp_path)
    with (
        start_emulators("pellets", tmp_path, robot) as robot_file,
        Run("real", "--robot", robot_file, "--out", tmp_path),
        monitor_graph(topics.HARDWARE_NAMESPACE) as graph,
    ):
        graph.call_until_accepted(topics.SAFETY_REARM)
        before = graph.wait_until(lambda: graph.truth)["moved_s"]
        result = run_json("sim", "--lockstep", "--trials", 1, "--out", tmp_path)
        graph.wait_simulated_time(0.2)
        assert (result["episodes"], result["trials"][0]["fault"]) == (1, None)
        assert (graph.safety_status.armed, graph.trial, graph.truth["moved_s"]) == (
            True,
            None,
            before,
        )
