"""Reduce each bag to the data that the report needs. An unreadable bag gives an error message."""

import gc
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from separation.analysis.report.limits import count_limited_ticks
from separation.analysis.report.plots import encode_plots
from separation.analysis.report.spec import load_report_spec
from separation.analysis.sim_to_real.analysis import TrialFeatures
from separation.core.errors import ConfigError, SeparationError
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import TRUTH_PREFIX
from separation.policies.progress import create_progress_bar
from separation.trials.bag import is_being_recorded
from separation.trials.reading import Recording, load_recorded_policy, open_bag
from separation.trials.record import Trial, load_trial
from separation.trials.series import read_series

SIM_TO_REAL_SOURCES = ("hardware", "emulation")
"""The trial sources that are compared with simulation. A dry run is not, as nothing moves."""
BAGS_PER_PROCESS, MAX_PROCESSES = 150, 4
"""Minimum bags per worker process, and the process limit. A worker costs 1 s and 150 MB."""


@dataclass(kw_only=True)
class ReportEntry:
    """One trial in the report, or one unreadable bag."""

    bag: Path
    trial: Trial | None = None
    """The trial record, or None if neither the bag nor `trial.json` is readable."""
    repeated: bool = False
    """Whether another entry is the same experiment, so that this one is listed but not scored."""
    complete: bool = False
    problem: str | None = None
    """The error message, if the bag cannot be read."""
    robot: RobotConfig | None = None
    robot_assumed: bool = False
    """Whether the bag has no robot file, so that `robot` is the bundled default."""
    tick_count: int = 0
    limited_ticks: dict[str, int] = field(default_factory=dict)
    plots: str = ""
    """The result of `encode_plots`."""
    policy_file: Path | None = None
    features: TrialFeatures | None = None


def supports_sim_to_real(trial: Trial) -> bool:
    """Return whether the trial ran on real or emulated devices, and its task defines measures."""
    return trial.source in SIM_TO_REAL_SOURCES and bool(load_report_spec(trial.task).sim_to_real)


def read_entries(bags: Sequence[Path], with_features: bool) -> list[ReportEntry]:
    """Read the bags, in parallel if there are many. `with_features` adds sim-to-real features."""
    process_count = min(len(bags) // BAGS_PER_PROCESS, os.cpu_count() or 1, MAX_PROCESSES)
    read = partial(_read_bag, with_features=with_features)
    with ExitStack() as stack:
        if process_count > 1:
            pool = ProcessPoolExecutor(
                process_count, multiprocessing.get_context("spawn"), _initialise_worker
            )
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(read, bags, chunksize=10)
        else:
            results = map(read, bags)
        entries = []
        with create_progress_bar("Reading bags", len(bags), transient=True) as progress_bar:
            for bag_entries in results:
                entries += bag_entries
                progress_bar.update()
        return entries


def _initialise_worker() -> None:
    # Exclude the imported modules from garbage collection, which runs often during parsing.
    gc.freeze()


def _read_bag(bag: Path, with_features: bool) -> list[ReportEntry]:
    try:
        return [_create_entry(recording, with_features) for recording in open_bag(bag)]
    except (SeparationError, OSError) as error:
        entry = ReportEntry(bag=bag, problem=str(error))
    if not is_being_recorded(bag):
        # Load trial.json if possible, so that the outcome of an unreadable bag still counts.
        with suppress(ConfigError):
            entry.trial = load_trial(bag)
    return [entry]


def _create_entry(recording: Recording, with_features: bool) -> ReportEntry:
    trial = recording.trial
    entry = ReportEntry(bag=recording.storage.source, trial=trial)
    try:
        series, entry.robot = read_series(recording), recording.robot
        entry.tick_count, entry.robot_assumed = len(series), recording.recorded_robot is None
        entry.complete = recording.complete and len(series) >= trial.ticks
        if any(name.startswith(TRUTH_PREFIX) for name in series.readings):
            # Derive the flag from the readings, because older records lack the key.
            entry.trial = trial.with_changes(uses_ground_truth=True)
        if len(series):
            plots = load_report_spec(trial.task).create_plots(series, entry.robot, trial.target)
            entry.plots = encode_plots(series, plots)
            entry.limited_ticks = count_limited_ticks(series, entry.robot)
        if (
            with_features
            and supports_sim_to_real(trial)
            and (policy := load_recorded_policy(recording))
        ):
            entry.policy_file = policy.path
            entry.features = TrialFeatures.from_series(series, entry.robot, policy)
    except SeparationError as error:
        entry.problem = str(error)
    except (ValueError, IndexError, KeyError, AttributeError):
        entry.problem = (
            f"The ticks in {recording.path} do not match its robot file. "
            "Put the run's robot.yaml next to the bag."
        )
    return entry
