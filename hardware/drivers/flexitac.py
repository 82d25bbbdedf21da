"""Driver for a resistive skin on a FlexiTac readout board, which streams frames over serial."""

import re
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveInt

from separation.core.errors import DeviceError
from separation.hardware.drivers.serial_port import SerialConfig, open_port
from separation.hardware.robot_config import SkinConfig
from separation.hardware.signals import SKIN_TAXELS
from separation.hardware.tactile.layout import Patch
from separation.hardware.tactile.sensor import POLL_S, SILENCE_S, STALL_S, RawFrame, TactileSensor
from separation.hardware.tactile.skin_calibration import SkinCalibration

MARKER = b"\xaa\x55"
"""The two bytes that start a frame. One byte per cell follows, in row-major order."""


class Config(SerialConfig):
    """The keys of `skin.driver` for `name: flexitac`."""

    baud: PositiveInt = 2_000_000
    board_rows: PositiveInt = Field(default=12, le=64)
    board_cols: PositiveInt = Field(default=32, le=64)
    """Column count of the matrix in the board's firmware. `board_rows` is its row count."""
    patch: Patch = Patch()
    calibration: Path | None = None


class FrameSplitter:
    """Splits a byte stream that has no length field, counter or checksum into frames.

    MARKER can also occur in the payload. A frame is therefore accepted only if the next MARKER
    directly follows it, and an alignment only if it is the single one that fits three markers.
    """

    def __init__(self, cell_count: int) -> None:
        self._frame_size = len(MARKER) + cell_count
        self._buffer = b""
        self._is_aligned = False
        self._complete_s: float | None = None

    def push_bytes(self, data: bytes, now_s: float) -> tuple[float, bytes] | None:
        """Append `data`, received at `now_s`, and return the latest frame that it confirms, if any.

        The result is (arrival time of the frame's last byte, payload).
        """
        self._buffer += data
        frame_size, latest = self._frame_size, None
        while self._is_aligned or self._find_alignment():
            if len(self._buffer) < frame_size:
                break
            if self._complete_s is None:
                self._complete_s = now_s
            if len(self._buffer) < frame_size + len(MARKER):
                break
            self._is_aligned = self._buffer.startswith(MARKER, frame_size)
            if self._is_aligned:
                latest = self._complete_s, self._buffer[len(MARKER) : frame_size]
                self._buffer = self._buffer[frame_size:]
            self._complete_s = None
        return latest

    def _find_alignment(self) -> bool:
        """Discard bytes up to an unambiguous frame start, and return whether one was found."""
        frame_size = self._frame_size
        while len(self._buffer) >= 3 * frame_size + 1:
            starts = [
                match.start()
                for match in re.finditer(MARKER, self._buffer[: frame_size + 1])
                if all(
                    self._buffer.startswith(MARKER, match.start() + n * frame_size) for n in (1, 2)
                )
            ]
            self._is_aligned = len(starts) == 1
            # Drop the two frames used for alignment: their arrival times are unknown.
            self._buffer = self._buffer[
                starts[0] + 2 * frame_size if self._is_aligned else frame_size :
            ]
            if self._is_aligned:
                return True
        return False


class FlexiTac(TactileSensor):
    """Publishes the taxel forces (rows, cols) in N of the board's cells that `patch` selects."""

    def __init__(self, config: Config, section: SkinConfig, config_directory: Path) -> None:
        self._config, self._config_directory = config, config_directory
        board = (config.board_rows, config.board_cols)
        self._cell_indices = config.patch.get_cell_indices(board, section.rows, section.cols)
        self.identity, self.patch = config.identity, config.patch
        self.calibration = None
        if config.calibration:
            self.calibration = SkinCalibration.load_for_patch(
                config_directory / config.calibration,
                self.identity,
                self.patch,
                self._cell_indices.shape,
            )
        super().__init__(f"The skin on {self.identity}")

    def _serve(self) -> None:
        try:
            port = open_port(self._config, self._config_directory, self._config.baud, POLL_S)
        except DeviceError as error:
            raise DeviceError(f"The skin is not connected. {error}") from None
        cell_count = self._config.board_rows * self._config.board_cols
        with port:
            splitter, unframed = FrameSplitter(cell_count), b""
            last_frame_s = polled_s = time.monotonic()
            while not self._closing.is_set():
                data = port.read(1)
                data += port.read(port.in_waiting)
                now_s = time.monotonic()
                if now_s - polled_s > STALL_S:
                    port.reset_input_buffer()
                    splitter, last_frame_s = FrameSplitter(cell_count), now_s
                elif frame := splitter.push_bytes(data, now_s):
                    self._publish_frame(*frame)
                    last_frame_s, unframed = now_s, b""
                else:
                    unframed = (unframed + data)[-16384:]
                    # Report without raising: reopening the port would reset the Arduino.
                    if now_s - last_frame_s > SILENCE_S:
                        self._report_fault(self._diagnose_stream(unframed, cell_count))
                        last_frame_s, unframed = now_s, b""
                polled_s = now_s

    def _publish_frame(self, measured_s: float, frame: bytes) -> None:
        """Store the raw counts of `frame`, and publish them in N if there is a calibration."""
        counts = np.frombuffer(frame, np.uint8)[self._cell_indices]
        self._raw = RawFrame(measured_s, counts)
        if self.calibration:
            self._publish({SKIN_TAXELS: self.calibration.to_newtons(counts)}, measured_s)
        else:
            self._report_uncalibrated("skin")

    def _diagnose_stream(self, data: bytes, cell_count: int) -> str:
        """Return the fault message for `data`, which holds no frame of `cell_count` cells."""
        if not data:
            return f"{self._label} sends nothing. Check its power, and that the port is the skin's."
        starts = [match.start() for match in re.finditer(MARKER, data)]
        for spacing, count in Counter(b - a for a, b in pairwise(starts)).most_common(1):
            if count >= 5 and 2 * count > len(starts) and spacing - len(MARKER) != cell_count:
                return (
                    f"{self._label} sends frames of {spacing - len(MARKER)} cells, "
                    f"not {cell_count}. Set board_rows and board_cols to match its firmware."
                )
        return f"{self._label} sends no FlexiTac frames. Check the port, baud and the cable."
