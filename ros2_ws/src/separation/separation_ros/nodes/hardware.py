"""The cell node for real device drivers."""

import time

from separation.commissioning.robot_edit import with_arm_read_only
from separation.core.errors import ConfigError
from separation.hardware.command_limiters import COMMAND_LIMITERS
from separation.hardware.drivers.cell_devices import open_cell_devices
from separation.hardware.dry_run import DryRunActuator
from separation.hardware.robot_config import load_robot
from separation.ros.nodes.cell import POLL_PERIOD_S, CellNode
from separation.trials.run_config import RunConfig


class HardwareNode(CellNode):
    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        if self.sim_time:
            raise ConfigError("Hardware runs on the real clock. Leave out use_sim_time.")
        self._connect_timer = self.create_steady_timer(POLL_PERIOD_S, self._connect_devices)

    def _connect_devices(self) -> None:
        """Open the drivers. With `--emulate`, wait for the emulators' robot file first."""
        run_config = self.run_config
        robot, config_directory = run_config.robot, run_config.robot_directory
        if run_config.emulate:
            if not run_config.emulated_robot_file.exists():
                return
            robot, config_directory = (
                load_robot(run_config.emulated_robot_file),
                run_config.emulated_robot_file.parent,
            )
        self.destroy_timer(self._connect_timer)
        if run_config.source == "dry run":
            robot = with_arm_read_only(robot)
        devices = self.resources.enter_context(open_cell_devices(robot, config_directory))
        if run_config.source == "dry run":
            devices = {
                name: DryRunActuator(device) if name in COMMAND_LIMITERS else device
                for name, device in devices.items()
            }
        self.attach_devices(devices, time.monotonic)
        self.create_steady_timer(POLL_PERIOD_S, self.poll_devices)
