"""Blocking generators of (monotonic time in s, preprocessed image) from a camera, URL or file."""

import re
import select
import socket
import time
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import cv2

from separation.core.errors import DeviceError
from separation.hardware.signals import Array
from separation.hardware.tactile.cameras import find_camera
from separation.hardware.tactile.preprocessing import decode_preprocessed_image, preprocess_image
from separation.hardware.tactile.sensor import POLL_S, SILENCE_S, STALL_S
from separation.hardware.tactile.video import read_frame_period_s, read_images

ImageStream = Generator[tuple[float, Array], None, None]

MINI_SIZE_PX = (3280, 2464)
MAX_PART_BYTES = 8 * 1024**2
_STREAM_HEADER = re.compile(
    rb"HTTP/1.[01] 200.*content-type: *multipart/", re.IGNORECASE | re.DOTALL
)
_JPEG_START = re.compile(rb"\n\r?\n(?=\xff\xd8)")
_JPEG_END = re.compile(rb"\xff\xd9(?=[\r\n]*--)")
_LENGTH = re.compile(rb"content-length: *(\d{1,9})\b", re.IGNORECASE)


def iter_camera_images(serial_number: str, crop: float) -> ImageStream:
    node = find_camera(serial_number)
    capture = cv2.VideoCapture(str(node.resolve()), cv2.CAP_V4L2)
    try:
        if not capture.isOpened():
            raise DeviceError(
                f"Cannot open the gel's camera {node}. Close any other program that uses it, "
                "and join the video group."
            )
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, MINI_SIZE_PX[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, MINI_SIZE_PX[1])
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 2)
        if capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"MJPG"):
            # Request undecoded JPEGs, because a full decode takes one frame period.
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        while True:
            ok, frame = capture.read()
            if not ok:
                raise OSError("the camera gives no image")
            # Use the kernel's monotonic buffer timestamp, so that time in the queue counts as age.
            now_s = time.monotonic()
            measured_s = min(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or now_s, now_s)
            if frame.ndim == 3:
                yield measured_s, preprocess_image(frame, crop)
            elif (image := decode_preprocessed_image(frame.tobytes(), crop)) is not None:
                yield measured_s, image
    finally:
        capture.release()


def iter_http_images(url: str, crop: float) -> ImageStream:
    """Yield images from a multipart JPEG stream, skipping to the latest if several are queued."""
    connection, buffer = _request_stream(url)
    with connection:
        jpeg = take_newest_jpeg(buffer)
        decoded_s = received_s = completed_s = drained_s = time.monotonic()
        while True:
            if select.select([connection], [], [], 0 if jpeg else POLL_S)[0]:
                buffer += _receive_bytes(connection)
                received_s = time.monotonic()
                # Stamp a JPEG when it completes, so that later bytes do not reduce its age.
                if newer_jpeg := take_newest_jpeg(buffer):
                    jpeg, completed_s = newer_jpeg, received_s
            else:
                is_recent, drained_s = completed_s - drained_s < STALL_S, time.monotonic()
                if jpeg and (image := decode_preprocessed_image(jpeg, crop)) is not None:
                    decoded_s = completed_s
                    if is_recent:
                        yield completed_s, image
                jpeg = None
            if (not jpeg and drained_s - decoded_s > SILENCE_S) or len(buffer) > MAX_PART_BYTES:
                is_idle = drained_s - received_s > SILENCE_S / 2
                raise OSError("it sends no images" if is_idle else "what it sends is not JPEG")


def _request_stream(url: str) -> tuple[socket.socket, bytearray]:
    """Send the HTTP request, and return the socket and the bytes received so far.

    An HTTP library is not used because its buffering would hide when each image arrived.
    """
    address = urlsplit(url)
    target = address._replace(scheme="", netloc="", fragment="").geturl()
    with ExitStack() as on_failure:
        connection = socket.create_connection((address.hostname, address.port or 80), SILENCE_S)
        on_failure.enter_context(connection)
        connection.sendall(f"GET {target} HTTP/1.0\r\nHost: {address.netloc}\r\n\r\n".encode())
        buffer = bytearray(_receive_bytes(connection))
        while buffer[:4] in b"HTTP" and b"\r\n\r\n" not in buffer and len(buffer) < 1 << 16:
            buffer += _receive_bytes(connection)
        if not _STREAM_HEADER.match(buffer.partition(b"\r\n\r\n")[0]):
            status = buffer.partition(b"\r")[0][:40].decode("ascii", "replace")
            raise DeviceError(
                f"The gel on {url} answers {status!a}, but not with a multipart JPEG stream. "
                "Correct url; a GelSight R1.5 streams at :8080/?action=stream."
            )
        on_failure.pop_all()
    return connection, buffer


def _receive_bytes(connection: socket.socket) -> bytes:
    if not (data := connection.recv(1 << 18)):
        raise OSError("the stream ended")
    return data


def take_newest_jpeg(buffer: bytearray) -> bytes | None:
    """Remove every complete part from a multipart stream's buffer, and return the last JPEG."""
    jpeg = None
    while start := _JPEG_START.search(buffer):
        # Prefer Content-Length, which ends a JPEG before the next boundary arrives.
        if lengths := _LENGTH.findall(buffer, 0, start.end()):
            end = start.end() + int(lengths[-1])
        elif end_match := _JPEG_END.search(buffer, start.end()):
            end = end_match.end()
        else:
            break
        if end > len(buffer):
            break
        jpeg = bytes(buffer[start.end() : end])
        del buffer[:end]
    return jpeg


def iter_file_images(path: Path, crop: float) -> ImageStream:
    """Yield the images of a file once, in real time at the file's frame rate."""
    period_s, due_s = read_frame_period_s(path), time.monotonic()
    for image in read_images(path):
        time.sleep(max(0.0, due_s - time.monotonic()))
        yield due_s, preprocess_image(image, crop)
        due_s += period_s
    # Wait out the last frame's period, so that a looped file does not restart early.
    time.sleep(max(0.0, due_s - time.monotonic()))
