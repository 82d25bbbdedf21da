"""Driver for a Robotiq 2F-85 over Modbus RTU, through an RS-485 adapter."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import Field, PositiveInt
from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ConnectionException, ModbusException

from separation.core.errors import DeviceError
from separation.hardware.drivers import robotiq_registers as registers
from separation.hardware.drivers.robotiq import GripperConnection, Robotiq, RobotiqConfig
from separation.hardware.drivers.robotiq_registers import Command, Status
from separation.hardware.drivers.serial_port import SerialConfig, open_port
from separation.hardware.gripper_config import GripperConfig

MAX_ATTEMPTS = 2
"""Attempts per request, so that one corrupted frame does not end a trial."""

# Silence pymodbus, which logs every failed attempt. `read` already reports each failure.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class Config(RobotiqConfig, SerialConfig):
    """The keys of `gripper.driver` for `name: robotiq_modbus`."""

    slave_id: int = Field(default=registers.SLAVE_ID, ge=1, le=247)
    baud: PositiveInt = registers.BAUD


class ModbusConnection:
    """Reads the status with Modbus function 4, and writes commands with function 16."""

    def __init__(self, client: ModbusSerialClient, slave_id: int) -> None:
        self._client, self._slave_id = client, slave_id

    def read_status(self) -> Status:
        reply = self._client.read_input_registers(
            registers.STATUS_ADDRESS, count=registers.REGISTER_COUNT, device_id=self._slave_id
        )
        if reply.isError() or len(reply.registers) != registers.REGISTER_COUNT:
            raise ModbusException("not a gripper's status")
        return Status.from_registers(list(reply.registers))

    def write(self, command: Command) -> None:
        reply = self._client.write_registers(
            registers.COMMAND_ADDRESS, command.to_registers(), device_id=self._slave_id
        )
        if reply.isError():
            raise ModbusException("command refused")


class RobotiqModbus(Robotiq):
    def __init__(self, config: Config, section: GripperConfig, config_directory: Path) -> None:
        self._config, self._config_directory = config, config_directory
        super().__init__(f"The gripper on {config.identity}", config, section)

    @contextmanager
    def _connect(self) -> Iterator[GripperConnection]:
        config, attempt_timeout_s = self._config, self._config.timeout_s / MAX_ATTEMPTS
        with open_port(config, self._config_directory, config.baud, attempt_timeout_s) as port:
            client = ModbusSerialClient(
                str(port.port),
                baudrate=config.baud,
                timeout=attempt_timeout_s,
                retries=MAX_ATTEMPTS - 1,
            )
            # Use the open port, because pymodbus's connect() hides why a port failed to open.
            client.socket = port
            try:
                yield ModbusConnection(client, config.slave_id)
            except (ConnectionException, OSError):
                raise DeviceError(f"{self._label} was unplugged. Plug it in again.") from None
            except ModbusException:
                raise DeviceError(
                    f"{self._label} sent no valid reply. Check its 24 V supply, its RS-485 "
                    "wiring, and port, baud and slave_id in the robot file."
                ) from None
