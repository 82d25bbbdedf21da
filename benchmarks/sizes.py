"""CPU time and peak memory of each command and the Python API, at input sizes n and 10 n."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from comparing import Row
from report import copy_trials
from runs import SEPARATION, SimulationProcess
from tracker import render_images

SCALE_FACTOR = 10
# A child inherits its parent's peak RSS, so a minimal intermediate process launches the command.
MEASURE_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""
LOAD_SCRIPT = """
import sys
from separation.api import load_table, load_trials
load_table(sys.argv[1])
print([len(trial.ticks) for trial in load_trials(sys.argv[1])])
"""
ROLLOUT_SCRIPT = """
import sys
from separation.api import load_policy, make_task
policy, task = load_policy("pellets"), make_task("pellets", target=2, bank="evaluation")
for seed in range(int(sys.argv[1])):
    readings, done = task.reset(seed=seed)[0], False
    policy.reset()
    while not done:
        readings, _, terminated, truncated, _ = task.step(policy.step(readings).action)
        done = terminated or truncated
"""


class InputFactory:
    """Creates the benchmark inputs. Each method takes a size and returns the input's path."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        with SimulationProcess(directory / "run", "--lockstep", "--trials", 6, "--seed", 3) as run:
            self._run_directory = Path(run.read_result()["folder"])

    def create_trials(self, count: int) -> Path:
        return copy_trials(self._run_directory, Path(tempfile.mkdtemp(dir=self._directory)), count)

    def create_video(self, frames: int) -> Path:
        path, images = self._directory / f"{frames}.avi", render_images()
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (320, 240))
        for index in range(frames):
            writer.write(images[index % len(images)])
        writer.release()
        return path

    def create_skin_export(self, frames: int) -> Path:
        """Write a Tekscan export with the 60 × 21 cells of an insole sensor."""
        path, cells = (
            self._directory / f"{frames}.asf",
            np.random.default_rng(0).integers(0, 255, 1260),
        )
        body = "".join(",".join(map(str, row)) + "\n" for row in cells.reshape(60, 21))
        path.write_text("".join(f"Frame {n + 1}\n{body}\n" for n in range(frames)) + "@@\n")
        return path


def measure_cost(*command: object) -> tuple[float, float]:
    """Return the CPU time in s, and the peak memory in MB of the largest process."""
    wrapper = [sys.executable, "-S", "-c", MEASURE_SCRIPT, *map(str, command)]
    process = subprocess.run(wrapper, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    cpu_s, megabytes = map(float, process.stdout.split())
    return cpu_s, megabytes


def measure_scaling(
    description: str, size: int, command: Callable[[int], tuple[object, ...]]
) -> Row:
    (small_s, small_mb), (large_s, large_mb) = (
        measure_cost(*command(n)) for n in (size, SCALE_FACTOR * size)
    )
    return Row(
        description.format(f"{SCALE_FACTOR * size:,}"),
        f"{large_s:.1f} s, {large_mb:.0f} MB",
        f"{small_s:.1f} s, {small_mb:.0f} MB for {size:,}",
        [large_s / small_s, large_mb / small_mb],
        max_ratio=SCALE_FACTOR,
    )


def measure_rows() -> Iterator[Row]:
    def build_command(*arguments: object) -> tuple[object, ...]:
        return (*SEPARATION, *arguments, "--json")

    with tempfile.TemporaryDirectory() as directory:
        inputs, python = InputFactory(Path(directory)), (sys.executable, "-c")
        for job in [
            (
                "`evaluate pellets`, {} episodes",
                60,
                lambda n: build_command("evaluate", "--episodes", n),
            ),
            (
                "`evaluate regrasp`, {} episodes",
                200,
                lambda n: build_command("evaluate", "regrasp", "--episodes", n),
            ),
            (
                "`dispense 10`, {} orders",
                10,
                lambda n: build_command("dispense", 10, "--orders", n),
            ),
            ("`report`, {} trials", 30, lambda n: build_command("report", inputs.create_trials(n))),
            ("`replay`, {} trials", 30, lambda n: build_command("replay", inputs.create_trials(n))),
            ("`track`, {} frames", 500, lambda n: build_command("track", inputs.create_video(n))),
            (
                "`skin`, {} frames",
                1000,
                lambda n: build_command("skin", inputs.create_skin_export(n)),
            ),
            (
                "Python API, loading {} trials",
                30,
                lambda n: (*python, LOAD_SCRIPT, inputs.create_trials(n)),
            ),
            ("Python API, playing {} episodes", 10, lambda n: (*python, ROLLOUT_SCRIPT, n)),
        ]:
            yield measure_scaling(*job)
