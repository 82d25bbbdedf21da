"""Soak tests: many trials in one run, runs signalled at random times, and long real-time runs.

Run `python benchmarks/soak.py`. It takes over half an hour; an option set to 0 skips its check.
"""

import random
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import tyro
from rosbags.rosbag2 import Reader
from runs import SimulationProcess

from separation.registry import TASKS
from separation.trials.bag import recover_bag
from separation.trials.record import load_trial

UNREACHED_TRIAL_COUNT = 1000
"""Trial count for runs that a signal stops before they can finish."""


def count_readable(output_directory: Path) -> int:
    """Return the number of trial bags. Raises if any of them cannot be read completely."""
    bags = [path for path in output_directory.glob("*/trial-*") if any(path.iterdir())]
    for bag in bags:
        load_trial(bag)
        with Reader(recover_bag(bag)) as reader:
            assert sum(1 for _ in reader.messages()) == reader.message_count
    return len(bags)


def check_long_run(trials: int, output_directory: Path) -> None:
    with SimulationProcess(output_directory, "--lockstep", "--trials", trials) as run:
        for trial_count in run.iter_progress():
            if trial_count in (trials // 10, trials // 2, trials - 2):
                usage = run.measure_usage()
                print(
                    f"After {trial_count} trials: {usage.megabytes:.0f} MB, "
                    f"{usage.descriptor_count} file descriptors"
                )
        result = run.read_result()
    print(f"{count_readable(output_directory)} readable bags, {result['faults']} faults")


def check_random_stops(stops: int, output_directory: Path) -> None:
    generator, waits_s, orphan_count, traceback_count = random.Random(0), [], 0, 0
    for _ in range(stops):
        options = ["--lockstep"] * generator.randrange(2) + ["--task", generator.choice([*TASKS])]
        with SimulationProcess(
            output_directory, *options, "--trials", UNREACHED_TRIAL_COUNT
        ) as run:
            time.sleep(generator.uniform(0.1, 4.0))
            run.send_signal(generator.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
            start_s = time.monotonic()
            try:  # Wait for stderr to close, which happens when the last node exits.
                stderr = run.communicate(timeout=30)[1]
            finally:
                run.kill()
        waits_s.append(time.monotonic() - start_s)
        if "Traceback" in stderr:
            traceback_count += 1
            print(stderr)
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                orphan_count += str(output_directory) in " ".join(process.cmdline())
    print(
        f"{stops} stops: the slowest took {max(waits_s):.1f} s; {orphan_count} orphaned processes, "
        f"{traceback_count} tracebacks, {count_readable(output_directory)} trials and all readable"
    )


def check_real_time(task: str, minutes: float, output_directory: Path) -> None:
    psutil.cpu_percent()
    with SimulationProcess(
        output_directory, "--task", task, "--trials", UNREACHED_TRIAL_COUNT
    ) as run:
        usages = []
        for _ in run.iter_progress():
            usages.append(run.measure_usage())
            if usages[-1].time_s - usages[0].time_s > 60 * minutes:
                run.send_signal(signal.SIGINT)
                break
        result = run.read_result()
    first, last, trials = usages[0], usages[-1], result["trials"][: len(usages) - 1]
    faults = [trial["fault"] for trial in trials if trial["fault"]]
    print(
        f"{task}, {(last.time_s - first.time_s) / 60:.1f} min of real time on a machine "
        f"{psutil.cpu_percent():.0f} % busy: {len(trials)} trials, {result['missed_ticks']} missed "
        f"ticks, {len(faults)} faults, p99 {result['latency_ms']['p99']:.1f} ms; "
        f"{last.compute_cores_since(first):.2f} cores, "
        f"{max(u.megabytes for u in usages):.0f} MB at most",
        *faults,
        sep="\n",
    )


def main(trials: int = 1000, stops: int = 100, minutes: float = 10) -> None:
    """Run the soak tests.

    Args:
        trials: Number of lock-step trials in one launch.
        stops: Number of runs to stop with SIGINT, SIGTERM or SIGKILL.
        minutes: Duration of the real-time run of each task. No background load is generated.
    """
    # A shell's background job ignores SIGINT, and the runs would inherit that disposition.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as directory:
        if trials:
            check_long_run(trials, Path(directory) / "long")
        if stops:
            check_random_stops(stops, Path(directory) / "stops")
        for task in TASKS if minutes else ():
            check_real_time(task, minutes, Path(directory) / task)


if __name__ == "__main__":
    tyro.cli(main)
