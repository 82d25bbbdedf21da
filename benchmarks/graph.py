"""Measure the wall-clock cost of the ROS graph, and each baseline in the same run."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from comparing import Row
from mcap.reader import make_reader
from runs import SEPARATION, SimulationProcess

from separation.hardware.signals import TICK_S
from separation.registry import TASKS
from separation.ros.middleware import restrict_dds_to_loopback
from separation.trials.bag import DATA_FILE
from separation.trials.record import load_trial

LOCKSTEP_TRIALS, REPEATED_TRIALS = 12, 4
BUDGET_MB = 1000
ROUNDS = 5
"""Rounds per median. The baseline alone varies by a factor of two between launches."""


def measure_min_duration_s(command: list[str]) -> float:
    durations_s = []
    for _ in range(7):
        start_s = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        durations_s.append(time.perf_counter() - start_s)
    return min(durations_s)


def wait_for_bags(run: SimulationProcess) -> list[Path]:
    with run:
        return [Path(trial["bag"]) for trial in run.read_result()["trials"]]


def read_latencies_ms(bag: Path) -> list[float]:
    """Return each delay from publishing hand/joint_states to recording the hand/command reply."""
    with (bag / DATA_FILE).open("rb") as file:
        messages = [(c.topic, m) for _, c, m in make_reader(file).iter_messages()]
    latencies_ms, sent_ns = [], None
    for topic, message in sorted(messages, key=lambda pair: pair[1].publish_time):
        if topic.endswith("hand/joint_states"):
            sent_ns = message.publish_time
        elif topic.endswith("hand/command") and sent_ns:
            latencies_ms.append((message.log_time - sent_ns) / 1e6)
    return latencies_ms


def measure_round(output_directory: Path) -> tuple[float, ...]:
    """Time the two baseline nodes of bare_pair.py, then a simulation run of two trials."""
    launch_ns = time.time_ns()
    pair = [sys.executable, str(Path(__file__).with_name("bare_pair.py"))]
    bare = json.loads(subprocess.check_output(pair))
    bare_s, bare_ms = (bare["first_ns"] - launch_ns) / 1e9, bare["round_trip_ms"]

    launch_ns, run = time.time_ns(), SimulationProcess(output_directory, "--trials", 2)
    ready, after_one = (
        run.measure_usage() for _ in zip(range(2), run.iter_progress(), strict=False)
    )
    bags = wait_for_bags(run)
    start_s = ((load_trial(bags[0]).start_ns or 0) - launch_ns) / 1e9
    latency_ms = statistics.median(latency for bag in bags for latency in read_latencies_ms(bag))
    return (
        bare_s,
        bare_ms,
        start_s,
        latency_ms,
        after_one.compute_cores_since(ready),
        after_one.megabytes,
    )


def measure_real_time_rows(output_directory: Path) -> Iterator[Row]:
    rounds = list(zip(*(measure_round(output_directory) for _ in range(ROUNDS)), strict=True))
    bare_s, bare_ms, start_s, latency_ms, cores, megabytes = map(statistics.median, rounds)
    bare_range, latency_range = (
        f"({min(ms):.2f} to {max(ms):.2f})" for ms in (rounds[1], rounds[3])
    )
    yield Row(
        "From the command to the first tick",
        f"{start_s:.2f} s",
        f"{bare_s:.2f} s, a bare pair of rclpy nodes",
        [start_s / bare_s],
        max_ratio=3,
    )
    yield Row(
        "From a reading published to its command received",
        f"{latency_ms:.2f} ms {latency_range}",
        f"{bare_ms:.2f} ms {bare_range}, a bare rclpy echo",
        [latency_ms / bare_ms],
        max_ratio=1.5,
    )
    yield Row(
        "The pellet graph in real time, recording",
        f"{cores:.2f} cores, {megabytes:.0f} MB",
        f"1 core, {BUDGET_MB:,} MB",
        [cores, megabytes / BUDGET_MB],
        max_ratio=1,
    )


def measure_lockstep_row(output_directory: Path, task: str) -> Row:
    """Time a lock-step run, and check that a shorter rerun has equal outcomes and estimates."""
    bags, repeated_bags = (
        wait_for_bags(
            SimulationProcess(output_directory, "--task", task, "--lockstep", "--trials", trials)
        )
        for trials in (LOCKSTEP_TRIALS, REPEATED_TRIALS)
    )
    elapsed_s = (bags[-1] / DATA_FILE).stat().st_mtime - (bags[0] / DATA_FILE).stat().st_mtime
    simulated_s = sum(load_trial(bag).ticks for bag in bags[1:]) * TICK_S
    outcomes = [
        load_trial(bag).model_dump(include={"success", "metrics", "estimates"})
        for bag in bags[:REPEATED_TRIALS] + repeated_bags
    ]
    is_reproducible = outcomes[:REPEATED_TRIALS] == outcomes[REPEATED_TRIALS:]
    return Row(
        f"Lock-step `{task}`, {len(bags) - 1} trials",
        f"{elapsed_s:.1f} s; equal seeds {'agree' if is_reproducible else '**differ**'}",
        f"{simulated_s:.0f} s of real time",
        [simulated_s / elapsed_s],
        min_ratio=5,
    )


def measure_rows() -> Iterator[Row]:
    restrict_dds_to_loopback()
    numpy_s = measure_min_duration_s([sys.executable, "-c", "import numpy"])
    help_s = measure_min_duration_s([*SEPARATION, "--help"])
    baseline = f"{numpy_s:.3f} s, `import numpy`"
    yield Row("`separation --help`", f"{help_s:.3f} s", baseline, [help_s / numpy_s], max_ratio=3)
    with tempfile.TemporaryDirectory() as directory:
        yield from measure_real_time_rows(Path(directory))
        yield from (measure_lockstep_row(Path(directory), task) for task in TASKS)
