import pytest

from separation.commissioning import (
    device_checks,
    orientation,
    regrasp,
    sampling,
    sensor_calibration,
    touch_checks,
)


@pytest.fixture(autouse=True)
def short_durations(monkeypatch):
    """Shorten the waits, since emulated devices and the scripted operator respond at once."""
    monkeypatch.setattr(sampling, "STARTUP_FAULT_TIMEOUT_S", 0.3)
    monkeypatch.setattr(device_checks, "MONITOR_DURATION_S", 0.15)
    monkeypatch.setattr(orientation, "SAMPLE_WINDOW_S", 0.03)
    monkeypatch.setattr(sensor_calibration, "RECORD_DURATION_S", 0.05)
    monkeypatch.setattr(regrasp, "SAMPLE_WINDOW_S", 0.0)
    monkeypatch.setattr(touch_checks, "STROKE_TIMEOUT_S", 0.3)
