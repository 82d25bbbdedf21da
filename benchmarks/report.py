"""Measure the report: its cost for many trials, and its detection rate for injected faults.

python benchmarks/report.py speed RUN_DIRECTORY
python benchmarks/report.py gap
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import tyro

from separation.analysis.sim_to_real.analysis import analyse_gap, simulate_trials
from separation.cli.commands.report import SIMULATIONS
from separation.cli.output import print_table
from separation.hardware.robot_config import load_bundled_robot
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge import fault_injection
from separation.trials.record import RECORD_FILE, load_trial
from separation.trials.run_config import POLICY_FILE
from separation.trials.storage import find_trials

CASES = {
    "pellets": (
        None,
        fault_injection.SKIN_GAIN,
        fault_injection.DEAD_TAXEL,
        fault_injection.DELAY,
        fault_injection.SOFT_HAND,
    ),
    "regrasp-2f85": (None, fault_injection.MARKER_SCALE),
}


def measure_speed(
    run: tyro.conf.Positional[Path], trials: int = 1000, keep: Path | None = None
) -> None:
    """Time `separation report` on copies of a run's trials.

    Args:
        run: The directory of one run.
        trials: Number of copies.
        keep: Path to copy the HTML report to.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = copy_trials(run, Path(temporary_directory), trials)
        start_s, before = time.monotonic(), os.times()
        command = [sys.executable, "-m", "separation", "report", str(directory), "--json"]
        with (directory / "result.json").open("w+") as output:
            process, peak_bytes = psutil.Popen(command, stdout=output, stdin=subprocess.DEVNULL), 0
            while process.poll() is None:
                with suppress(psutil.Error):
                    processes = [process, *process.children(recursive=True)]
                    peak_bytes = max(peak_bytes, sum(p.memory_info().rss for p in processes))
                time.sleep(0.1)
            wall_s, after = time.monotonic() - start_s, os.times()
            output.seek(0)
            result = json.load(output)
        cpu_s = sum(after[2:4]) - sum(before[2:4])
        ticks = sum(trial["ticks"] for trial in result["trials"])
        page_path = Path(result["html"])
        print(
            f"{len(result['trials'])} trials, {ticks} ticks: {wall_s:.1f} s, {cpu_s:.1f} s of CPU, "
            f"{peak_bytes / 1e6:.0f} MB at most; "
            f"the page has {page_path.stat().st_size / 1e6:.1f} MB"
        )
        if keep:
            shutil.copyfile(page_path, keep)


def copy_trials(run: Path, directory: Path, count: int) -> Path:
    bags = find_trials(run)
    shutil.copyfile(bags[0].parent / POLICY_FILE, directory / POLICY_FILE)
    for index in range(count):
        bag, copy = bags[index % len(bags)], directory / f"trial-{index + 1:04d}"
        copy.mkdir()
        for file in bag.iterdir():
            if file.name != RECORD_FILE:
                (copy / file.name).symlink_to(file.resolve())
        # Each copy needs a unique id and index, since the report counts duplicates once.
        trial = load_trial(bag)
        trial = trial.with_changes(id=f"{trial.run_id}/{copy.name}", index=index)
        (copy / RECORD_FILE).write_text(trial.model_dump_json())
    return directory


def measure_fault_detection(trials: int = 6, sets: int = 20, seed: int = 1) -> None:
    """Analyse sets of simulated trials, with each injected fault and without one.

    Args:
        trials: Trials per set.
        sets: Sets per fault. Three times as many run without a fault.
        seed: Seed of the simulated episodes.
    """
    rows = [["Policy", "Planted", "Sets", "Ranked first", "With its alarm", "Another alarm"]]
    for name, faults in CASES.items():
        robot, policy = load_bundled_robot(name), Policy(name)
        targets = policy.meta.targets or (None,)
        reference = list(simulate_trials(robot, policy, targets, SIMULATIONS))
        for index, fault in enumerate(faults):
            count = sets if fault else 3 * sets
            runs = list(
                simulate_trials(robot, policy, targets, count * trials, 10 * seed + index, fault)
            )
            results = [
                analyse_gap(runs[first : first + trials], reference, robot, policy)["findings"]
                for first in range(0, len(runs), trials)
            ]
            counts = [
                sum(findings[0]["name"] == fault for findings in results),
                sum(findings[0]["name"] == fault and findings[0]["alarm"] for findings in results),
                sum(
                    any(f["alarm"] and f["name"] != fault for f in findings) for findings in results
                ),
            ]
            rows.append([name, fault or "none", *map(str, (count, *counts))])
            # Also analyse all fault-free trials as one set, where any bias would raise an alarm.
            if not fault:
                alarms = analyse_gap(runs, reference, robot, policy)["alarms"]
                rows.append([name, f"none, {len(runs)} as one set", "1", "0", "0", str(alarms)])
    print_table(rows)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"speed": measure_speed, "gap": measure_fault_detection})
