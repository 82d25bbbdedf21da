"""Test helpers that run the command line in a subprocess and observe its ROS graph over DDS."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from rosbags.highlevel import AnyReader

from separation.core.config import dump_yaml, read_yaml
from separation.core.errors import SeparationError
from separation.hardware.robot_config import BUNDLED_ROBOTS
from separation.trials import topics
from separation.trials.record import NodeStatus, TickRecord, Trial

COMMAND = [sys.executable, "-m", "separation"]
TIMEOUT_S = 60
SERVICES = (
    topics.START_TRIAL,
    topics.STOP_TRIAL,
    topics.CONTINUE_TRIAL,
    topics.JUDGE_TRIAL,
    topics.ORDER_ARRIVED,
    topics.SAFETY_STOP,
    topics.SAFETY_REARM,
    topics.EMULATOR_FAULT,
)


def run_cli(*arguments, **kwargs):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **kwargs)


def run_json(*arguments):
    process = run_cli(*arguments, "--json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def write_relaxed_timeout_config(output_directory, name="pellets"):
    """Write the bundled robot file `name` with 1 s timeouts, and return its path.

    The longer timeouts tolerate the scheduling stalls of a loaded test machine.
    """
    robot = read_yaml(BUNDLED_ROBOTS / f"{name}.yaml", "robot file")
    path = Path(output_directory) / f"{name}.yaml"
    path.write_text(dump_yaml(robot | {"timeouts": {"command_s": 1.0, "reading_s": 1.0}}))
    return path


def read_bag(bag):
    """Return the messages by topic, decoded by rosbags from the bag's own type definitions."""
    with AnyReader([Path(bag)]) as reader:
        messages = {connection.topic: [] for connection in reader.connections}
        for connection, _, data in reader.messages():
            messages[connection.topic].append(reader.deserialize(data, connection.msgtype))
    return messages


class Run:
    """A background command. Leaving the `with` block terminates it and all its child processes."""

    def __init__(self, *arguments, prefix=(), command=COMMAND, **kwargs):
        self._stderr_file = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._processes = set()
        self.process = subprocess.Popen(
            [*prefix, *command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            text=True,
            **kwargs,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.find_nodes()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        for process in (*self.list_live_processes(), self.process):
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
        self.process.stdout.close()
        print(self.stderr)
        self._stderr_file.close()

    @property
    def stderr(self):
        self._stderr_file.seek(0)
        return self._stderr_file.read()

    def find_nodes(self):
        """Return the node processes by name."""
        with suppress(psutil.Error):
            self._processes |= set(psutil.Process(self.process.pid).children(recursive=True))
        command_lines = {}
        for process in self.list_live_processes():
            with suppress(psutil.Error):
                command_lines[process] = process.cmdline()
        module = "separation.ros.nodes"
        return {
            command_line[command_line.index(module) + 1]: p
            for p, command_line in command_lines.items()
            if module in command_line
        }

    def list_live_processes(self):
        """Return the processes that `find_nodes` has found and that are still running."""
        alive = []
        for process in self._processes:
            with suppress(psutil.Error):
                alive += [process] * (process.is_running() and process.status() != "zombie")
        return alive

    def wait_for(self, text):
        """Wait until `text` appears on the command's stderr. Fails if the command exits first."""
        wait_until(lambda: text in self.stderr or self.process.poll() is not None)
        assert text in self.stderr

    def wait_for_exit(self, interrupt=False):
        """Return the exit status and the JSON result."""
        self.find_nodes()
        if interrupt:
            self.process.send_signal(signal.SIGINT)
        output = self.process.communicate(timeout=TIMEOUT_S)[0]
        return self.process.returncode, json.loads(output) if output.startswith("{") else output


def start_real_time_simulation(output_directory, *arguments):
    """Return a `Run` of `separation sim` for the pellet task, with relaxed timeouts."""
    robot_file = write_relaxed_timeout_config(output_directory)
    return Run("sim", "--robot", robot_file, "--out", output_directory, *arguments)


def wait_until(condition, step=lambda: time.sleep(0.02), timeout_s=TIMEOUT_S):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"The condition is false after {timeout_s} s."
        step()
    return result


class GraphMonitor:
    """Keeps the latest trial status, safety status, tick and ground truth, and calls services."""

    def __init__(self, node, executor):
        from separation.ros.services import ServiceClient

        self.node, self._executor = node, executor
        self.trial = self.safety_status = self.tick = self.truth = None
        self.call_service = ServiceClient(node, SERVICES, executor).call_service
        node.subscribe_record(topics.TRIAL_STATUS, Trial, self._create_setter("trial"))
        node.subscribe_record(
            topics.STATUS_TOPICS[topics.CELL], NodeStatus, self._create_setter("safety_status")
        )
        node.subscribe_record(topics.POLICY_TICK, TickRecord, self._create_setter("tick"))
        node.create_topic_subscription(
            topics.TRUTH, lambda m: setattr(self, "truth", json.loads(m.data)), depth=1
        )

    def _create_setter(self, name):
        return lambda record: setattr(self, name, record)

    def wait_until(self, condition, timeout_s=TIMEOUT_S):
        return wait_until(condition, lambda: self._executor.spin_once(0.02), timeout_s)

    def wait_simulated_time(self, duration_s):
        """Wait until the stamps on `sim/truth` have advanced by `duration_s`."""
        end_ns = self.wait_until(lambda: self.truth)["stamp_ns"] + duration_s * 1e9
        self.wait_until(lambda: self.truth["stamp_ns"] >= end_ns)

    def call_until_accepted(self, service, **arguments):
        """Retry `service` until it succeeds, and return its response message."""

        def try_call():
            with suppress(SeparationError):
                return self.call_service(service, **arguments)

        return self.wait_until(try_call)

    def start_trial(self, **arguments):
        self.call_until_accepted(topics.SAFETY_REARM)
        trial_id = self.call_until_accepted(topics.START_TRIAL, **arguments)
        self.wait_until(lambda: self.trial and self.trial.id == trial_id)
        return trial_id

    def wait_for_phase(self, phase):
        """Return whether the trial reaches `phase` before it ends. Confirms any operator steps."""

        def has_reached_phase():
            if self.trial.waiting_for:
                steps = self.trial.steps_done
                with suppress(SeparationError):
                    self.call_service(topics.CONTINUE_TRIAL)
                self.wait_until(lambda: self.trial.steps_done > steps or self.trial.fault)
            return self.trial.phase == phase or self.trial.state == "ended"

        self.wait_until(has_reached_phase)
        return self.trial.state != "ended"

    def wait_for_trial_end(self):
        self.wait_until(lambda: self.trial and self.trial.state == "ended")
        return self.trial


@contextmanager
def monitor_graph(namespace="/"):
    from separation.ros.session import open_standalone_node

    with open_standalone_node("monitor", namespace) as (node, executor):
        yield GraphMonitor(node, executor)
