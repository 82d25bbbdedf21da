import pytest

from separation.core.errors import DeviceError
from separation.hardware.tactile.cameras import find_camera

WEBCAM = "Acme_Webcam_0001"
LEFT, RIGHT = "Maker_GelSight_Mini_R0B_AAAA-1111_AAAA1111", "Maker_GelSight_Mini_BBBB2222"


def create_camera_links(directory, *cameras):
    by_id = directory / "by-id"
    by_id.mkdir(parents=True)
    for number, camera in enumerate(cameras):
        for index in (0, 1):
            (by_id / f"usb-{camera}-video-index{index}").symlink_to(f"../video{2 * number + index}")
    return by_id


def test_find_camera_any_plug_order_returns_capture_node(tmp_path):
    first, second = (
        create_camera_links(tmp_path / "a", WEBCAM, LEFT, RIGHT),
        create_camera_links(tmp_path / "b", RIGHT, WEBCAM, LEFT),
    )
    assert find_camera("aaaa-1111", first).resolve().name == "video2"
    assert find_camera("AAAA1111", second).resolve().name == "video4"
    assert find_camera("BBBB2222", second).resolve().name == "video0"


def test_find_camera_unknown_serial_number_lists_available(tmp_path):
    with pytest.raises(DeviceError, match=r"1111 \(found: 0001 \(Acme Webcam\), AAAA1111"):
        find_camera("1111", create_camera_links(tmp_path, WEBCAM, LEFT))
    with pytest.raises(DeviceError, match="found: none"):
        find_camera("1111", tmp_path / "absent")
