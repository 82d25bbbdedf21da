"""Emulator of a GelSight's HTTP camera stream, rendered from the simulated shear field."""

import datetime
import time
from contextlib import AbstractContextManager
from typing import Any

import cv2
import numpy as np

from separation.hardware.gel_config import GelConfig
from separation.hardware.signals import GEL_SHEAR, Array
from separation.hardware.tactile.gel_calibration import FIELD_SPACING_M, MINI_M_PER_PX, fit_gel
from separation.hardware.tactile.layout import Orientation
from separation.hardware.tactile.preprocessing import decode_preprocessed_image
from separation.hardware.tactile.video import DEFAULT_RATE_HZ
from separation.sim_bridge.emulators.base import MAX_WAIT_S
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres
from separation.sim_bridge.emulators.tcp import Connection, TcpEmulator
from separation.sim_bridge.world import World

DEFAULT_MOUNTING = Orientation(quarter_turns=1)
STREAM_PATH = "/?action=stream"
_STREAM_HEADER = (
    b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
)
_JPEG_PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
_NOT_FOUND = b"HTTP/1.0 404 Not Found\r\nContent-Length: 0\r\n\r\n"


class GelSightEmulator(TcpEmulator):
    """Streams MJPEG. Change `rate_hz`, `mounting` or `is_illuminated` to inject a fault."""

    device = "gel"
    ports = (8080,)

    def __init__(
        self,
        world: World,
        lock: AbstractContextManager[Any],
        rate_hz: float = DEFAULT_RATE_HZ,
        gel: GelConfig | None = None,
    ) -> None:
        super().__init__(world, lock)
        self.rate_hz, self.mounting, self.is_illuminated = rate_hz, DEFAULT_MOUNTING, True
        self._renderer, self._gel = MarkerRenderer(), gel or GelConfig()
        self._rest_px = compute_grid_centres(
            self._gel.cols, self._gel.rows, FIELD_SPACING_M / MINI_M_PER_PX
        )
        self._clients: set[Connection] = set()
        self._due_s = 0.0

    def _build_driver_config(self) -> dict[str, Any]:
        url = f"http://{self.host}:{self.ports[0]}{STREAM_PATH}"
        # Fit the calibration to rendered images, so that it includes detection error.
        decoded = (
            decode_preprocessed_image(self._render_jpeg(self._rest_px), 0) for _ in range(10)
        )
        reference_images = [image for image in decoded if image is not None]
        calibration = fit_gel(reference_images, sensor=url, date=datetime.date.today())
        keys = {"url": url, "orientation": DEFAULT_MOUNTING.model_dump()}
        return {"name": "gelsight", **keys, "calibration": self._save_calibration(calibration)}

    def _serve_once(self) -> None:
        if (wait_s := self._due_s - time.monotonic()) > 0:
            self._process_sockets(min(wait_s, MAX_WAIT_S))
            return
        self._due_s = max(self._due_s, time.monotonic() - MAX_WAIT_S) + 1 / self.rate_hz
        self._process_sockets(0)
        if self._clients:
            jpeg = self._render_jpeg(self._compute_marker_centres_px(self._read_world()[GEL_SHEAR]))
            for client in self._clients:
                self._write(client, _JPEG_PART % (len(jpeg), jpeg))

    def _compute_marker_centres_px(self, shear_m: Array) -> Array:
        """Return pixel coordinates (markers, 2) for the shear field `shear_m` (rows, cols, 2)."""
        marker_indices = np.arange(len(self._rest_px)).reshape(self._gel.cols, self._gel.rows)
        centres_px = self._rest_px.copy()
        centres_px[self.mounting.transform_grid(marker_indices)] += (
            shear_m @ self.mounting.get_vector_transform().T / MINI_M_PER_PX
        )
        return centres_px

    def _render_jpeg(self, centres_px: Array) -> bytes:
        image = self._renderer.render(centres_px)
        image = image if self.is_illuminated else np.zeros_like(image)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()

    def _on_data(self, connection: Connection) -> None:
        if b"\r\n\r\n" in connection.received:
            is_stream_request = connection.received.startswith(f"GET {STREAM_PATH} ".encode())
            connection.received = b""
            self._write(connection, _STREAM_HEADER if is_stream_request else _NOT_FOUND)
            if is_stream_request:
                self._clients.add(connection)

    def _close_connection(self, connection: Connection) -> None:
        self._clients.discard(connection)
        super()._close_connection(connection)
