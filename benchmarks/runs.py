"""Run `separation sim` as a subprocess, and measure the resources of its process tree."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Self

import psutil

SEPARATION = (sys.executable, "-m", "separation")


@dataclass(frozen=True)
class ResourceUsage:
    """Snapshot of the resource usage of a run's launcher and all its nodes."""

    time_s: float
    cpu_s: float
    megabytes: float
    """Proportional set size, which counts shared pages once."""
    descriptor_count: int

    def compute_cores_since(self, earlier: Self) -> float:
        return (self.cpu_s - earlier.cpu_s) / (self.time_s - earlier.time_s)


class SimulationProcess(subprocess.Popen[str]):
    """A background process that runs `separation sim`."""

    def __init__(self, output_directory: Path, *options: object) -> None:
        command = [*SEPARATION, "sim", "--json", "--out", str(output_directory), *map(str, options)]
        # Send stdout to a file: a long result would fill a pipe and block while stderr is read.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(command, stdout=self._output, stderr=subprocess.PIPE, text=True)

    def iter_progress(self) -> Iterator[int]:
        """Yield 0 when the run is ready, and then the number of each trial as it ends."""
        assert self.stderr is not None
        lines = (line for line in self.stderr if line.startswith(("Ready", "trial-")))
        return (number for number, _ in enumerate(lines))

    def measure_usage(self) -> ResourceUsage:
        processes = [launcher := psutil.Process(self.pid), *launcher.children(recursive=True)]
        return ResourceUsage(
            monotonic(),
            sum(sum(process.cpu_times()[:2]) for process in processes),
            sum(process.memory_full_info().pss for process in processes) / 1e6,
            sum(process.num_fds() for process in processes),
        )

    def read_result(self) -> dict[str, Any]:
        self.communicate()
        with self._output as output:
            output.seek(0)
            return json.load(output)
