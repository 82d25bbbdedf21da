"""Detection of repeated trials, which the report lists but counts only once."""

from collections.abc import Hashable, Sequence

from separation.analysis.report.entries import ReportEntry
from separation.hardware.robot_config import RobotConfig
from separation.trials.record import Trial


def fill_missing_robots(entries: Sequence[ReportEntry]) -> list[RobotConfig | None]:
    """Return each entry's robot. A damaged bag gets that of its run, or else of its task."""
    trials = [entry.trial for entry in entries if entry.trial]
    pairs = list(zip(trials, (entry.robot for entry in entries), strict=True))
    by_run = {trial.run_id: robot for trial, robot in pairs if robot}
    by_task = {trial.task: robot for trial, robot in pairs if robot}
    return [robot or by_run.get(trial.run_id) or by_task.get(trial.task) for trial, robot in pairs]


def mark_repeats(entries: Sequence[ReportEntry], robots: Sequence[RobotConfig | None]) -> None:
    """Set `repeated` on all but one entry of each experiment: the first that has an outcome."""
    seen_keys = set()
    triples = [(e, e.trial, robot) for e, robot in zip(entries, robots, strict=True) if e.trial]
    for entry, trial, robot in sorted(triples, key=lambda triple: triple[1].success is None):
        if (key := _get_repeat_key(trial, robot)) is not None:
            entry.repeated = key in seen_keys
            seen_keys.add(key)


def _get_repeat_key(trial: Trial, robot: RobotConfig | None) -> Hashable:
    """Return a key that is equal for repeats: same simulated scene and policy, or a copied bag."""
    if trial.seed is None or trial.source == "hardware":
        return None if trial.start_ns is None else (trial.id, trial.start_ns)
    physical_robot = robot and robot.model_dump_json(
        exclude={"timeouts": True, "policy": True}
        | {device: {"driver"} for device in robot.list_devices()}
    )
    # `condition` includes the name of any injected fault.
    setup = (trial.source, trial.policy_sha256, trial.target, trial.condition, physical_robot)
    return (*setup, trial.seed, trial.index)
