"""Helpers that run the command line, and create, merge or damage bags."""

import json
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
from mcap.reader import make_reader
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from separation.cli.main import main
from separation.hardware.robot_config import load_bundled_robot
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.sim_bridge.fault_injection import inject_fault
from separation.trials.bag import DATA_FILE, METADATA_FILE, BagWriter, Channel
from separation.trials.offline import simulate_ticks
from separation.trials.record import Trial, load_trial, save_trial

STORE = get_typestore(Stores.ROS2_JAZZY)
STRING = "std_msgs/msg/String"
PLUGINS = {"mcap": StoragePlugin.MCAP, "sqlite": StoragePlugin.SQLITE3}
_WITHOUT_ROS = """
import runpy, sys

class Absent:
    def find_spec(name, path, target=None):
        if name in ("rclpy", "torch") or name.endswith("_msgs") and "." not in name:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)
sys.argv = sys.argv[1:]
run = runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module
run(sys.argv[0], run_name="__main__")
"""


def run_without_ros(*arguments):
    """Run a module or a script where importing ROS or torch fails, and return what it prints."""
    command = [sys.executable, "-c", _WITHOUT_ROS, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_json_command(capsys, *arguments):
    """Return a command's JSON and its lines on standard error."""
    status = main([*map(str, arguments), "--json"])
    output = capsys.readouterr()
    assert status == 0, output.err
    return json.loads(output.out), output.err.splitlines()


def run_failing_command(capsys, *arguments):
    assert main(list(map(str, arguments))) == 1
    output = capsys.readouterr()
    assert not output.out
    (line,) = output.err.splitlines()
    return line


def copy_run(run, directory):
    return shutil.copytree(run["folder"], directory)


def update_trial(bag, **changes):
    save_trial(bag, load_trial(bag).with_changes(**changes))


def truncate_bag(bag):
    """Emulate a killed recorder: half the messages, a truncated record, no metadata or outcome."""
    with Reader(bag) as reader:
        messages = list(reader.messages())
        channels = {
            c.topic: Channel(c.msgtype, c.msgdef.data.encode(), {}) for c in reader.connections
        }
    with (bag / DATA_FILE).open("rb") as file:
        for channel in make_reader(file).get_summary().channels.values():
            channels[channel.topic].metadata.update(channel.metadata)
    (bag / METADATA_FILE).unlink()
    (bag / DATA_FILE).unlink()
    writer = BagWriter(bag, channels)
    for connection, time_ns, data in messages[: len(messages) // 2]:
        writer.write(connection.topic, data, time_ns, time_ns)
    writer.flush()
    content = (bag / DATA_FILE).read_bytes()
    writer.close()
    (bag / METADATA_FILE).unlink()
    (bag / DATA_FILE).write_bytes(content + b"\x06\xff\x01")
    update_trial(bag, state="running", success=None, judged_by="nobody", ticks=0, latencies_ms=[])


def merge_bags(bags, path, plugin, message_filter=lambda topic, data: True):
    """Merge `bags` into one bag in the namespace /lab, using the rosbags library's writer."""
    with Writer(path, version=9, storage_plugin=PLUGINS[plugin]) as writer:
        connections = {}
        for bag in bags:
            with Reader(bag) as reader:
                for source, time_ns, data in reader.messages():
                    if message_filter(source.topic, data):
                        if source.topic not in connections:
                            name = f"/lab{source.topic}"
                            connections[source.topic] = writer.add_connection(
                                name, source.msgtype, typestore=STORE
                            )
                        writer.write(connections[source.topic], time_ns, data)
    return path


@cache
def load_policy(name):
    return Policy(name)


def simulate_trial_ticks(name, index=0, fault=None, robot=None, seed=7):
    robot = robot or load_bundled_robot(name)
    world = inject_fault(find_task(robot.task).create_world(robot), fault)
    return list(
        simulate_ticks(world, robot, load_policy(name), select_target(name, index), seed, index)
    )


def select_target(name, index):
    targets = load_policy(name).meta.targets or (None,)
    return targets[index % len(targets)]


def write_trials(path, name, trials, **fields):
    """Write lists of ticks as a bag that has nothing but `policy/tick` and `trial/status`."""
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        status_connection, tick_connection = (
            writer.add_connection(f"/cell/{topic}", STRING, typestore=STORE)
            for topic in ("trial/status", "policy/tick")
        )
        messages = []
        for index, ticks in enumerate(trials):
            trial = Trial(
                id=f"run/trial-{index + 1:04d}",
                index=index,
                task=load_policy(name).meta.task,
                target=select_target(name, index),
                policy=name,
                policy_sha256=load_policy(name).sha256,
                **fields,
            )
            messages.append((status_connection, trial.model_dump_json()))
            for tick in ticks:
                text = json.dumps(
                    tick | {"trial": trial.id}, default=lambda v: np.asarray(v).tolist()
                )
                messages.append((tick_connection, text))
            ended = trial.with_changes(state="ended", ticks=len(ticks))
            messages.append((status_connection, ended.model_dump_json()))
        for time_ns, (connection, text) in enumerate(messages, 1):
            writer.write(
                connection, time_ns, STORE.serialize_cdr(STORE.types[STRING](text), STRING)
            )
    return path
