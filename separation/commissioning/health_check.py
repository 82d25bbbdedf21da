"""The sequence of checks that `separation doctor` runs. No check sends a target to a device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from separation.commissioning import device_checks, policy_checks, touch_checks
from separation.commissioning.findings import Finding
from separation.commissioning.operator import Operator
from separation.core.errors import SeparationError
from separation.hardware.drivers.cell_devices import open_cell_devices
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Signals
from separation.registry import TASKS


def run_health_checks(
    robot: RobotConfig, config_directory: Path, policy_name: str | None, operator: Operator | None
) -> Iterator[Finding]:
    """Open each device, and yield the findings for the devices, the task and the policy.

    `config_directory` contains the robot file. Checks that need a touch are skipped if `operator`
    is None.
    """
    all_signals: Signals = {}
    with ExitStack() as stack:
        devices: dict[str, Any] = {}
        for name in robot.list_devices():
            single_device_robot = robot.model_copy(
                update={n: None for n in robot.list_devices() if n != name}
            )
            try:
                devices |= stack.enter_context(
                    open_cell_devices(single_device_robot, config_directory)
                )
            except SeparationError as error:
                yield Finding("problem", name, str(error))
        # Monitor the devices concurrently, since in a trial they share the bus and the CPU.
        with ThreadPoolExecutor() as pool:
            futures = {
                n: pool.submit(device_checks.monitor_device, n, d) for n, d in devices.items()
            }
        for name, device in devices.items():
            try:
                readings, max_age_s = futures[name].result()
                yield device_checks.check_rate(robot, name, readings)
                yield device_checks.check_reading_age(robot, name, max_age_s)
                yield from device_checks.check_arming(robot, name, device)
                yield from device_checks.check_driver(robot, name, device, readings)
                all_signals |= (signals := device_checks.stack_signals(readings))
                if name in touch_checks.SENSOR_SIGNALS:
                    yield from touch_checks.check_sensor(robot, name, device, signals, operator)
            except SeparationError as error:
                yield Finding("problem", name, str(error))
    # Skip an unknown task here, because check_policy reports it.
    if robot.task in TASKS and TASKS[robot.task].cell_check:
        yield from TASKS[robot.task].load_component("cell_check")(robot, all_signals)
    yield from policy_checks.check_policy(robot, config_directory, policy_name, all_signals)
