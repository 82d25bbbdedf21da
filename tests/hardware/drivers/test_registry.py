import sys
from pathlib import Path

import pytest

from separation.core.errors import ConfigError, DeviceError
from separation.hardware.drivers.registry import open_device
from tests.hardware.drivers.bench import build_robot

CUSTOM_DRIVERS = """
from separation.hardware.devices import Reading
from separation.hardware.errors import DeviceError

class Camera:
    def read(self) -> Reading:
        raise DeviceError("The camera is disconnected.")
    def close(self): ...

class Arm(Camera):
    def __init__(self, channel):
        self.channel = channel
    def target(self): ...
    def send(self, target): ...
    def stop(self): ...
"""


@pytest.fixture
def custom_module(tmp_path, monkeypatch):
    (tmp_path / "custom_devices.py").write_text(CUSTOM_DRIVERS)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("custom_module")
def test_open_device_custom_class_receives_remaining_keys():
    robot = build_robot("arm", {"name": "custom_devices:Arm", "channel": 3})
    assert open_device(robot, "arm", Path()).channel == 3


@pytest.mark.usefixtures("custom_module")
def test_custom_driver_with_documented_imports_raises_device_error():
    camera = open_device(build_robot("gel", {"name": "custom_devices:Camera"}), "gel", Path())
    with pytest.raises(DeviceError, match="disconnected"):
        camera.read()


@pytest.mark.usefixtures("custom_module")
@pytest.mark.parametrize(
    ("device", "driver", "expected_text"),
    [
        ("arm", None, "no arm.driver"),
        ("arm", {"name": "ur"}, "host is missing"),
        ("arm", {"name": "ur", "hots": "x"}, "hots is not a known key"),
        ("arm", {"name": "robotiq_urcap"}, "Use ur or your own class"),
        ("arm", {"name": ["ur"]}, "Use ur"),
        ("arm", {"name": "custom_devices:Leg"}, "Cannot load"),
        ("arm", {"name": "custom_devices:Camera"}, "lacks send, stop, target"),
        ("arm", {"name": "custom_devices:Arm", "chanel": 3}, "do not fit"),
        ("gripper", {"name": "robotiq_urcap"}, "host is missing"),
        ("gripper", {"name": "robotiq_modbus"}, "either port or serial_number"),
        ("gripper", {"name": "robotiq_modbus", "port": "ttyUSB0"}, "/dev/serial/by-id"),
    ],
)
def test_open_device_invalid_driver_section_raises_one_line_error(
    device, driver, expected_text, tmp_path
):
    with pytest.raises(ConfigError, match=expected_text) as caught:
        open_device(build_robot(device, driver), device, tmp_path)
    assert "\n" not in str(caught.value)


def test_open_device_missing_library_error_names_hardware_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "separation.hardware.drivers.robotiq_modbus", raising=False)
    monkeypatch.setitem(sys.modules, "pymodbus.client", None)
    with pytest.raises(ConfigError, match=r"pymodbus.*hardware extra"):
        open_device(build_robot("gripper", {"name": "robotiq_modbus"}), "gripper", Path())
