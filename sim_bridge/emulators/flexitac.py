"""Emulator of a FlexiTac readout board on a pseudo-terminal."""

import datetime
import time
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from separation.hardware.drivers.flexitac import MARKER, Config
from separation.hardware.signals import SKIN_TAXELS
from separation.hardware.tactile.layout import Patch
from separation.hardware.tactile.skin_calibration import FULL_COUNTS, SkinCalibration
from separation.sim_bridge.emulators.base import MAX_WAIT_S
from separation.sim_bridge.emulators.pty import SerialEmulator
from separation.sim_bridge.world import World

COUNTS_PER_N = 85.0
"""Gain of the emulated board. The calibration that the emulator writes has the same value."""
DEFAULT_PATCH = Patch(first_row=2, first_col=5, quarter_turns=1)
"""The board cells wired to the skin: offset and rotated, to exercise the driver's mapping."""


class FlexiTacEmulator(SerialEmulator):
    """Streams the simulated skin's forces as frames of 8-bit counts at `rate_hz`.

    Changing `patch` or `dead_taxels` injects a fault that the calibration does not reflect.
    """

    device = "skin"

    def __init__(
        self, world: World, lock: AbstractContextManager[Any], rate_hz: float = 100.0
    ) -> None:
        super().__init__(world, lock)
        self.rate_hz, self.patch = rate_hz, DEFAULT_PATCH
        self.dead_taxels: list[tuple[int, int]] = []
        """(row, col) of the taxels that report their baseline under any load."""
        self._board_shape = tuple(
            Config.model_fields[key].default for key in ("board_rows", "board_cols")
        )
        self._baseline_counts = np.random.default_rng(0).integers(
            10, 25, np.prod(self._board_shape)
        )
        self._due_s = 0.0

    def _build_driver_config(self) -> dict[str, Any]:
        zero_counts = self._baseline_counts[
            DEFAULT_PATCH.get_cell_indices(
                self._board_shape, *self._read_world()[SKIN_TAXELS].shape
            )
        ]
        calibration = SkinCalibration(
            version=1,
            sensor=str(self.port),
            date=datetime.date.today(),
            patch=DEFAULT_PATCH,
            zero_counts=zero_counts.tolist(),
            counts_per_n=np.full(zero_counts.shape, COUNTS_PER_N).tolist(),
        )
        keys = {"port": str(self.port), "patch": DEFAULT_PATCH.model_dump()}
        return {"name": "flexitac", **keys, "calibration": self._save_calibration(calibration)}

    def _serve_once(self) -> None:
        if (wait_s := self._due_s - time.monotonic()) > 0:
            time.sleep(min(wait_s, MAX_WAIT_S))
            return
        self._due_s = max(self._due_s + 1 / self.rate_hz, time.monotonic())
        load_counts = np.rint(self._read_world()[SKIN_TAXELS] * COUNTS_PER_N).astype(int)
        for taxel in self.dead_taxels:
            load_counts[taxel] = 0
        counts = self._baseline_counts.copy()
        counts[self.patch.get_cell_indices(self._board_shape, *load_counts.shape)] += load_counts
        frame = MARKER + counts.clip(0, FULL_COUNTS).astype(np.uint8).tobytes()
        self._terminal.write(self._apply_link_fault(frame))
