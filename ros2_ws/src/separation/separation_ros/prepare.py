"""Validate a run's options and save them as a `RunConfig`, before any node starts."""

import os
import shutil
import time
from pathlib import Path

from separation.core.config import dump_yaml, expand_user_path
from separation.core.errors import ConfigError
from separation.core.files import (
    create_atomically,
    find_unused_path,
    translate_write_errors,
    write_atomically,
)
from separation.hardware.drivers.cell_devices import check_devices
from separation.hardware.drivers.ros2_control import require_ros, uses_network
from separation.hardware.robot_config import RobotConfig
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.sim_bridge.fault_injection import check_fault
from separation.trials.emulation import substitute_emulated_drivers
from separation.trials.namespace import claim_namespace
from separation.trials.options import DEFAULT_TRIALS, RealOptions, RunOptions, SimOptions
from separation.trials.policy_selection import (
    get_source,
    reject_ground_truth_policy,
    resolve_robot_and_policy,
)
from separation.trials.protocol import Protocol
from separation.trials.resume import Experiment, find_remaining_trials, lock_experiment
from separation.trials.run_config import (
    CALIBRATION_DIRECTORY,
    POLICY_FILE,
    ROBOT_FILE,
    RUN_CONFIG_FILE,
    DriverReplacement,
    RunConfig,
    TrialSpec,
)
from separation.trials.stop_channel import open_stop_channel
from separation.viewer import require_viewer


def prepare_run(options: RunOptions, order_path: Path | None = None) -> RunConfig:
    """Validate `options`, create the run directory with its files, and return the config."""
    real = isinstance(options, RealOptions)
    emulate = isinstance(options, RealOptions) and options.emulate
    hardware = real and not emulate
    if hardware and options.robot is None:
        raise ConfigError("Hardware needs a robot file. Give --robot FILE, or try --emulate.")
    robot_file, robot, policy = resolve_robot_and_policy(options)
    task = find_task(robot.task)
    robot_directory = expand_user_path(options.robot or task.default_robot_file).parent
    if real:
        reject_ground_truth_policy(policy)
    targets = (policy.meta.targets or (None,)) if options.target is None else (options.target,)
    task.create_controller(policy, robot, targets[0])
    source = get_source(options)
    replaced_drivers: dict[str, DriverReplacement] = {}
    if emulate:
        emulated_robot, replaced_drivers = substitute_emulated_drivers(robot)
        robot_file, robot = robot_file if emulated_robot == robot else None, emulated_robot
    if fault_name := options.plant if isinstance(options, RealOptions) else None:
        if hardware:
            raise ConfigError("--plant injects a fault into emulators only. Add --emulate.")
        check_fault(fault_name, robot)
    if hardware and options.profile:
        raise ConfigError(
            "--profile configures the simulator only. Add --emulate, or leave it out."
        )
    profile_ranges = task.load_profile_ranges(options.profile) if options.profile else {}
    experiment = Experiment(
        policy_sha256=policy.sha256,
        source=source,
        seed=None if hardware else options.seed,
        plant=fault_name or None,
        robot=robot,
        profile_ranges=profile_ranges,
    )
    schedule, experiment_id = _build_schedule(options, experiment, targets, policy)
    calibration_paths = check_devices(robot, robot_directory) if hardware else []
    require_ros()
    if options.view:
        require_viewer()

    network = hardware and uses_network(robot)
    if network and options.namespace is None:
        raise ConfigError(
            "On a network, another machine's cell could have the same namespace. "
            "Give this cell one of its own with --namespace."
        )
    namespace = claim_namespace(options.namespace, hardware)
    with translate_write_errors(options.out):
        run_directory = _create_run_directory(options.out, robot.task)
    run_config = RunConfig(
        run_directory=run_directory,
        source=source,
        robot=robot,
        robot_directory=robot_directory.resolve(),
        emulate=emulate,
        replaced_drivers=replaced_drivers,
        plant=fault_name or None,
        profile=options.profile if profile_ranges else None,
        profile_ranges=profile_ranges,
        policy=policy.name,
        policy_sha256=policy.sha256,
        uses_ground_truth=policy.meta.needs_truth,
        targets=targets,
        allowed_targets=policy.meta.targets,
        schedule=tuple(schedule),
        protocol=experiment_id,
        order=order_path,
        seed=options.seed,
        lockstep=isinstance(options, SimOptions) and options.lockstep,
        view=options.view,
        namespace=namespace,
        network=network,
        parent_pid=os.getpid(),
    )
    try:
        _write_run_files(run_config, policy.path, robot_file, calibration_paths)
    except BaseException:
        # Remove the incomplete run directory, which this call created.
        shutil.rmtree(run_directory, ignore_errors=True)
        raise
    open_stop_channel(run_directory)
    return run_config


def _write_run_files(
    run_config: RunConfig, policy_path: Path, robot_path: Path | None, calibration_paths: list[Path]
) -> None:
    with translate_write_errors(run_config.run_directory):
        (run_config.run_directory / CALIBRATION_DIRECTORY).mkdir()
    _copy_file(policy_path, run_config.run_directory / POLICY_FILE)
    _save_robot_file(run_config.robot, robot_path, run_config.run_directory / ROBOT_FILE)
    for index, path in enumerate(calibration_paths):
        _copy_file(path, run_config.run_directory / CALIBRATION_DIRECTORY / f"{index}-{path.name}")
    write_atomically(
        run_config.run_directory / RUN_CONFIG_FILE, run_config.model_dump_json(indent=1).encode()
    )


def _copy_file(source: Path, destination: Path) -> None:
    with create_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)


def _save_robot_file(robot: RobotConfig, source: Path | None, destination: Path) -> None:
    """Copy the robot file `source`, or dump `robot` if the two differ (`source` is None).

    The dump embeds models and meshes, so that trials can be read without those files.
    """
    if source:
        _copy_file(source, destination)
        return
    keys = robot.model_dump(mode="json", exclude_none=True)
    write_atomically(destination, dump_yaml(keys).encode())


def _build_schedule(
    options: RunOptions, experiment: Experiment, targets: tuple[int | None, ...], policy: Policy
) -> tuple[list[TrialSpec], str | None]:
    """Return the trials to run, and the id of their experiment if a protocol sets them."""
    trial_count = options.trials
    if options.protocol is None:
        if trial_count is None:
            trial_count = {"hardware": 0, "dry run": 1}.get(experiment.source, DEFAULT_TRIALS)
        return [
            TrialSpec(index=i, target=targets[i % len(targets)]) for i in range(trial_count)
        ], None

    if options.target is not None or trial_count == 0:
        raise ConfigError("A protocol sets the trials. Leave out --target and --trials 0.")
    protocol = Protocol.load(expand_user_path(options.protocol), "protocol file")
    for condition in protocol.conditions:
        if condition.target is None and policy.meta.targets:
            raise ConfigError(f"The condition {condition.name!r} has no target. Give it one.")
        policy.check_target(condition.target)
    output_directory = expand_user_path(options.out)
    lock_experiment(experiment, output_directory)
    if not (
        remaining := find_remaining_trials(protocol.build_schedule(), experiment, output_directory)
    ):
        raise ConfigError(
            f"Every trial of {options.protocol} is already in {options.out}. "
            "To run it again, give another --out directory."
        )
    return remaining[:trial_count], experiment.compute_id()


def _create_run_directory(output_directory: Path, task_name: str) -> Path:
    output_directory = expand_user_path(output_directory).resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{task_name}"
    try:
        (run_directory := find_unused_path(name, "", output_directory)).mkdir()
    except FileExistsError:
        # Do not retry on a dangling symlink: every retry would pick the same path.
        if not run_directory.exists():
            raise
        # Retry, because another run created the directory first.
        return _create_run_directory(output_directory, task_name)
    return run_directory
