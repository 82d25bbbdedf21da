from contextlib import closing
from types import SimpleNamespace

import pytest
from serial.tools import list_ports

from separation.core.config import parse_yaml
from separation.core.errors import DeviceError
from separation.hardware.drivers.serial_port import SerialConfig, find_port, open_port
from separation.sim_bridge.emulators.pty import PseudoTerminal


def test_find_port_serial_number_matches_renumbered_adapter(monkeypatch, tmp_path):
    def find_among(**adapters):
        ports = [SimpleNamespace(device=k, serial_number=v) for k, v in adapters.items()]
        monkeypatch.setattr(list_ports, "comports", lambda: ports)
        return find_port(SerialConfig(serial_number="A1"), tmp_path)

    assert find_among(first="A1", builtin=None) == "first"
    assert find_among(first="DECOY", second="A1") == "second"
    with pytest.raises(DeviceError, match="found: DECOY"):
        find_among(first="DECOY")
    with pytest.raises(DeviceError, match="by-path"):
        find_among(first="A1", second="A1")


def test_serial_config_numeric_serial_number_is_parsed_as_text():
    keys = parse_yaml(b"[{serial_number: 85736323838}, {serial_number: 0001}]", "", "robot file")
    assert [SerialConfig(**options).serial_number for options in keys] == ["85736323838", "0001"]


def test_open_port_failure_names_cause(tmp_path):
    config = SerialConfig(port="line")
    with pytest.raises(DeviceError, match="Plug it in"):
        open_port(config, tmp_path, 115200, 0.1)
    with (
        closing(PseudoTerminal(tmp_path / "line")),
        open_port(config, tmp_path, 115200, 0.1),
        pytest.raises(DeviceError, match="other program"),
    ):
        open_port(config, tmp_path, 115200, 0.1)
    (tmp_path / "line").write_text("")
    with pytest.raises(DeviceError, match="not a serial port"):
        open_port(config, tmp_path, 115200, 0.1)
