import cv2
import numpy as np
import pytest

from separation.hardware.tactile.image_sources import iter_file_images, take_newest_jpeg
from separation.hardware.tactile.video import DEFAULT_RATE_HZ


@pytest.mark.parametrize("with_length", [True, False])
@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_take_newest_jpeg_any_chunk_size_splits_parts(with_length, piece):
    # Each JPEG embeds a thumbnail, which has its own end-of-image marker.
    jpegs = [b"\xff\xd8\xff\xd8\xff\xd9" + bytes([n]) * 20 + b"\xff\xd9" for n in range(3)]
    head = b"--b\r\nContent-Type: image/jpeg\r\n" + b"content-length: 28\r\n" * with_length
    stream = b"".join(head + b"\r\n" + jpeg + b"\r\n" for jpeg in jpegs) + b"--b"
    buffer, taken = bytearray(), []
    for start in range(0, len(stream), piece):
        buffer += stream[start : start + piece]
        taken.append(take_newest_jpeg(buffer))
    assert list(filter(None, taken)) == (jpegs if piece < 1000 else jpegs[-1:])


def test_iter_file_images_looped_keeps_frame_rate(tmp_path):
    cv2.imwrite(str(path := tmp_path / "rest.png"), np.zeros((24, 32, 3), np.uint8))
    times_s = [time_s for _ in range(3) for time_s, _ in iter_file_images(path, 0)]
    assert np.diff(times_s).min() > 0.99 / DEFAULT_RATE_HZ
