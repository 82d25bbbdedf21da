"""Seeded fuzzing of the parsers: corrupt input gives valid values or a one-line error."""

import random
import socket
from contextlib import suppress

import cv2
import numpy as np
import pytest

from separation.core.errors import DeviceError
from separation.hardware.drivers.flexitac import MARKER, FrameSplitter
from separation.hardware.drivers.robotiq_urcap import UrcapConnection
from separation.hardware.tactile.image_sources import take_newest_jpeg
from separation.hardware.tactile.preprocessing import decode_preprocessed_image
from separation.hardware.tactile.tekscan_export import ExportError, read_export
from tests.hardware.tactile.test_tekscan_export import EXPORT

TOKENS = [
    *(b"\n", b"\r", b",", b";", b"\t", b'"', b"B", b"-", b".", b"0", b"\x00", b"\xff"),
    *(b"e308", b"9" * 400, b"nan", b"@@\n", b"Frame 9\n", b"ROWS 0\n", b"COLS 1e300\n"),
]


def corrupt_bytes(data, rng, tokens):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 0, 1, 1, 3, 40])] = rng.choice([b"", *tokens])
    return bytes(data)


def split_randomly(data, rng, longest):
    while data:
        size = rng.randint(1, longest)
        yield data[:size]
        data = data[size:]


@pytest.mark.filterwarnings("error")
def test_read_export_corrupt_file_parses_or_raises_one_line(tmp_path):
    rng, refusals = random.Random(0), []
    for number in range(2000):
        path = tmp_path / f"{number}.asf"
        path.write_bytes(corrupt_bytes(EXPORT.encode(), rng, TOKENS))
        try:
            export = read_export(path)
        except ExportError as error:
            refusals.append(str(error).replace(str(path), ""))
        else:
            assert export.frames.ndim == 3
            assert np.isfinite(export.compute_frame_sums()).all()
            assert np.isfinite(export.get_newtons_per_unit() or 0)
    assert 400 < len(refusals) < 1600
    assert all("\n" not in text and len(text) < 250 for text in refusals)


def test_read_export_truncated_file_is_never_complete_with_wrong_values(tmp_path):
    path = tmp_path / "export.asf"
    for size in range(len(text := EXPORT.replace("40,B", "40,12").encode())):
        path.write_bytes(text[:size])
        try:
            export = read_export(path)
        except ExportError:
            continue
        assert not export.is_complete or export.compute_frame_sums().tolist() == [10.5, 112]


@pytest.mark.parametrize("cells", [16, 384])
def test_frame_splitter_lost_or_extra_bytes_give_no_false_frame(cells):
    rng = random.Random(cells)
    for _ in range(150):
        frames = [rng.randbytes(cells) for _ in range(24)]
        packets = [MARKER + frame for frame in frames]
        # The format has no checksum, so only damage that changes a frame's length can be seen.
        for index in rng.sample(range(0, 16, 3), 3):
            at, count = rng.randrange(2, cells), rng.randint(1, 7)
            head, tail = packets[index][:at], packets[index][at:]
            packets[index] = head + rng.choice([tail[count:], rng.randbytes(count) + tail])
        splitter = FrameSplitter(cells)
        fed = [
            splitter.push_bytes(piece, 0.0)
            for piece in split_randomly(b"".join(packets), rng, cells)
        ]
        found = [frame for _, frame in filter(None, fed)]
        assert set(found) <= set(frames)
        assert found[-1] == frames[-2]


def test_frame_splitter_noise_gives_no_frame_and_bounded_buffer():
    rng, splitter = random.Random(0), FrameSplitter(16)
    for piece in split_randomly(rng.randbytes(100_000) + MARKER * 2000, rng, 500):
        assert splitter.push_bytes(piece, 0.0) is None
        assert len(splitter._buffer) < 100


def test_multipart_corrupt_stream_still_yields_images():
    jpeg = cv2.imencode(".jpg", np.eye(16, dtype=np.uint8) * 255)[1].tobytes()
    part = b"--b\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
    tokens = [b"\xff\xd8", b"\xff\xd9", b"\r\n\r\n", b"--", b"0", b"9" * 5000, b"Content-Length: 0"]
    rng, decoded = random.Random(0), 0
    for _ in range(1000):
        buffer = bytearray()
        for piece in split_randomly(
            corrupt_bytes(part[:60], rng, tokens) + part[60:] + part * 2, rng, 400
        ):
            buffer += piece
            if taken := take_newest_jpeg(buffer):
                decoded += decode_preprocessed_image(taken, 0.15) is not None
    assert decoded > 1000


def test_urcap_corrupt_reply_gives_valid_count_or_error():
    rng, counts = random.Random(0), []
    for _ in range(500):
        ours, theirs = socket.socketpair()
        with ours, theirs, suppress(DeviceError, ConnectionResetError):
            theirs.sendall(corrupt_bytes(b"POS 123\n", rng, [*TOKENS, b"?", b" "]))
            theirs.shutdown(socket.SHUT_WR)
            counts.append(UrcapConnection(ours, "The gripper")._read_variable("POS"))
    assert 0 < len(counts) < 250
    assert 0 <= min(counts) <= max(counts) <= 255
