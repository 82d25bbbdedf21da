"""The skin and gel drivers against their emulators, and on files."""

import time
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from separation.core.errors import ConfigError, DeviceError
from separation.hardware.drivers import tekscan_playback
from separation.hardware.drivers.flexitac import MARKER, FrameSplitter
from separation.hardware.drivers.registry import open_device
from separation.hardware.robot_config import SkinConfig, load_bundled_robot
from separation.hardware.signals import GEL_SHEAR, SKIN_TAXELS
from separation.sim_bridge.emulators.flexitac import FlexiTacEmulator
from separation.sim_bridge.emulators.gelsight import GelSightEmulator
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres
from separation.sim_bridge.regrasp import gel
from tests.hardware.drivers.bench import (
    create_emulator,
    wait_for_fault,
    wait_for_reading,
    wait_until,
)

FORCES_N = np.linspace(-0.03, 2.0, 16).reshape(4, 4)
# A downward shear of more than half the marker pitch, plus a rotation.
SHEAR_M = gel.compute_marker_field_m(2e-4 - 1.3e-3j + 0.04j * gel.BRISTLES_M)
both_sensors = pytest.mark.parametrize("emulator_class", [FlexiTacEmulator, GelSightEmulator])


class HeldObject:
    def read_sensors(self, device):
        return {SKIN_TAXELS: FORCES_N} if device == "skin" else {GEL_SHEAR: SHEAR_M}


def connect(device, driver, config_directory=Path()):
    robot = load_bundled_robot("pellets" if device == "skin" else "regrasp")
    section = getattr(robot, device).model_copy(update={"driver": driver})
    return closing(
        open_device(robot.model_copy(update={device: section}), device, config_directory)
    )


@contextmanager
def open_sensor(emulator_class, **keys):
    with (
        create_emulator(emulator_class, HeldObject()) as emulator,
        connect(emulator.device, emulator.driver | keys) as driver,
    ):
        yield emulator, driver


def assert_matches_world(signals):
    if SKIN_TAXELS in signals:
        np.testing.assert_allclose(signals[SKIN_TAXELS], FORCES_N, atol=0.5 / 85)
    else:
        np.testing.assert_allclose(signals[GEL_SHEAR], SHEAR_M, atol=1e-5)


@both_sensors
@pytest.mark.parametrize("failure", ["pause_link", "corrupt_link", "disconnect_link"])
def test_sensor_link_failure_is_reported_and_readings_resume(emulator_class, failure):
    with open_sensor(emulator_class) as (emulator, driver):
        assert_matches_world(wait_for_reading(driver))
        getattr(emulator, failure)()
        failed_s, stamps = time.monotonic(), {0.0}

        def poll_fault():
            try:
                stamps.add(driver.read().measured_s)
            except DeviceError as error:
                return str(error)

        assert wait_until(poll_fault).startswith(f"The {emulator.device} ")
        assert max(stamps) < failed_s + 0.5
        emulator.clear_faults()
        assert_matches_world(wait_for_reading(driver))


@both_sensors
def test_uncalibrated_sensor_provides_raw_frames_only(emulator_class):
    with open_sensor(emulator_class, calibration=None) as (_, driver):
        wait_for_fault(driver, "separation calibrate")
        assert driver.read_raw().values.shape == (
            (4, 4) if emulator_class is FlexiTacEmulator else (240, 320)
        )


def test_flexitac_wrong_board_size_reports_actual_size():
    with open_sensor(FlexiTacEmulator, board_rows=16, board_cols=16) as (_, driver):
        wait_for_fault(driver, "frames of 384 cells, not 256")


def test_gelsight_dark_image_faults_until_illuminated():
    with open_sensor(GelSightEmulator) as (emulator, driver):
        emulator.is_illuminated = False
        wait_for_fault(driver, "only 0% of its markers")
        emulator.is_illuminated = True
        assert_matches_world(wait_for_reading(driver))


def test_gelsight_wrong_url_reports_http_status():
    with create_emulator(GelSightEmulator, HeldObject()) as emulator:
        url = emulator.driver["url"].replace("stream", "snapshot")
        with connect("gel", {"name": "gelsight", "url": url}) as driver:
            wait_for_fault(driver, "404")


def test_gelsight_without_source_raises_config_error():
    with pytest.raises(ConfigError, match="one of serial_number, url and file"):
        connect("gel", {"name": "gelsight"})


def test_gelsight_video_uses_first_frame_as_reference(tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 100, (320, 240)
    )
    for shift_px in [0] + [5] * 40:
        video.write(
            MarkerRenderer().render(compute_grid_centres(7, 9, 30) + np.array([shift_px, 0]))
        )
    video.release()
    with connect("gel", {"name": "gelsight", "file": "a.avi"}, tmp_path) as driver:
        wait_for_fault(driver, "has ended")
    with connect("gel", {"name": "gelsight", "file": "a.avi", "loop": True}, tmp_path) as driver:
        # After the default quarter turn, +x in the image is up in the shear field.
        wait_until(
            lambda: abs(wait_for_reading(driver)[GEL_SHEAR] - (0, -5 * 0.0634e-3)).max() < 1e-5
        )


def split_stream(stream, chunk_size=1):
    splitter = FrameSplitter(16)
    results = (
        splitter.push_bytes(stream[i : i + chunk_size], float(i))
        for i in range(0, len(stream), chunk_size)
    )
    return [frame for frame in results if frame]


def test_frame_splitter_stamps_last_byte_and_drops_short_frame():
    cells = [bytes([n]) * 16 for n in range(14)]
    stream = b"".join(MARKER + (c[:-1] if n == 5 else c) for n, c in enumerate(cells))
    frames = split_stream(stream)

    assert (5 * 18 - 1, cells[4]) in frames
    assert {frame for _, frame in frames} <= set(cells) - {cells[5]}
    assert frames[-1][1] == cells[-2]


@pytest.mark.parametrize("start", range(18))
def test_frame_splitter_marker_in_payload_keeps_alignment(start):
    with_marker, plain = bytes(5) + MARKER + bytes(9), bytes(range(16))
    stream = b"".join(
        MARKER + cells for cells in [with_marker] * 6 + [plain] * 4 + [with_marker] * 4
    )
    assert {frame for _, frame in split_stream(stream[start:], chunk_size=5)} == {
        with_marker,
        plain,
    }


def create_playback(tmp_path, header, **keys):
    frames = "Frame 1\nB,1,2\nB,3,4\nFrame 2\nB,5,6\nB,7,8\n@@\n"
    (tmp_path / "a.asf").write_text(header + frames)
    config = tekscan_playback.Config(**{"file": "a.asf", "patch": {"first_col": 1}} | keys)
    clock = iter([10.0, 10.05, 10.15, 10.25]).__next__
    return tekscan_playback.TekscanPlayback(config, SkinConfig(rows=2, cols=2), tmp_path, clock)


def test_playback_returns_newtons_with_frame_timestamps(tmp_path):
    skin = create_playback(tmp_path, "SENSEL_AREA 16 mm2\nSECONDS_PER_FRAME 0.1\nUNITS KPa\n")
    readings = [skin.read() for _ in range(3)]
    assert [r.measured_s for r in readings] == [10.0, 10.0, 10.1]
    np.testing.assert_allclose(readings[2].signals[SKIN_TAXELS], [[0.08, 0.096], [0.112, 0.128]])
    with pytest.raises(DeviceError, match="has ended"):
        skin.read()


def test_playback_raw_counts_loop(tmp_path):
    skin = create_playback(tmp_path, "", counts_per_n=2, seconds_per_frame=0.1, loop=True)
    assert [skin.read().signals[SKIN_TAXELS][0, 0] for _ in range(4)] == [0.5, 0.5, 2.5, 0.5]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({}, "counts_per_n"), ({"counts_per_n": 2}, "no rate"), ({"patch": {}}, "no cell")],
)
def test_playback_incomplete_config_raises_config_error(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        create_playback(tmp_path, "UNITS raw\n", **keys)
