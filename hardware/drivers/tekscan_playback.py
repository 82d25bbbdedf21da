"""Skin driver that replays a Tekscan ASCII export."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from separation.core import config as settings
from separation.core.errors import ConfigError, DeviceError
from separation.hardware.devices import Reading
from separation.hardware.robot_config import SkinConfig
from separation.hardware.signals import SKIN_TAXELS
from separation.hardware.tactile.layout import Patch
from separation.hardware.tactile.tekscan_export import read_export


class Config(settings.Config):
    """The keys of `skin.driver` for `name: tekscan_playback`."""

    file: Path
    patch: Patch = Patch()
    counts_per_n: settings.Positive | None = None
    """Scale of an export in raw counts. Not allowed for an export in a pressure unit."""
    seconds_per_frame: settings.Positive | None = None
    """Overrides SECONDS_PER_FRAME in the export's header."""
    loop: bool = False


class TekscanPlayback:
    """Replays recorded taxel forces (rows, cols) in N in real time, from the first `read`."""

    def __init__(
        self,
        config: Config,
        section: SkinConfig,
        config_directory: Path,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._path, self._loop, self._clock = config_directory / config.file, config.loop, clock
        export = read_export(self._path)
        cell_indices = config.patch.get_cell_indices(
            export.frames.shape[1:], section.rows, section.cols
        )
        values = export.frames.reshape(len(export.frames), -1)[:, cell_indices]
        if np.isnan(values).any():
            raise ConfigError(
                f"skin.driver.patch covers positions where {self._path} has no cell (B). "
                "Move it with first_row and first_col; separation skin draws the cells."
            )
        scale_n = export.get_newtons_per_unit()
        if scale_n and config.counts_per_n:
            raise ConfigError(
                f"{self._path} is already in {export.units}. Remove skin.driver.counts_per_n."
            )
        if config.counts_per_n:
            scale_n = 1 / config.counts_per_n
        if not scale_n:
            raise ConfigError(
                f"{self._path} gives no pressure unit and cell area, so its newtons are unknown. "
                "Set skin.driver.counts_per_n, or export it calibrated and with its header."
            )
        period_s = config.seconds_per_frame or export.seconds_per_frame
        if not period_s:
            raise ConfigError(
                f"{self._path} has no rate in its header. Set skin.driver.seconds_per_frame."
            )
        self._forces_n, self._period_s = values * scale_n, period_s
        self._start_s: float | None = None

    def read(self) -> Reading:
        now_s = self._clock()
        if self._start_s is None:
            self._start_s = now_s
        index, frame_count = int((now_s - self._start_s) / self._period_s), len(self._forces_n)
        if index >= frame_count and not self._loop:
            raise DeviceError(
                f"The skin's recording {self._path} has ended. Set skin.driver.loop to repeat it."
            )
        measured_s = self._start_s + index * self._period_s
        return Reading(measured_s, {SKIN_TAXELS: self._forces_n[index % frame_count]})

    def close(self) -> None:
        """Do nothing: there is no connection to close."""
