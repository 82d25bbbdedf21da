"""Base class of the calibration files of tactile sensors."""

import datetime
from pathlib import Path
from typing import Literal, Self

from separation.core.config import Config, dump_yaml
from separation.core.errors import ConfigError, SeparationError
from separation.core.files import write_new


class CalibrationError(SeparationError):
    """The measurements are insufficient or inconsistent, so no calibration can be fitted."""


class Calibration(Config):
    version: Literal[1]
    sensor: str
    """The `identity` attribute of the calibrated sensor's driver, such as its serial number."""
    date: datetime.date

    @classmethod
    def load_for_sensor(cls, path: Path, identity: str) -> Self:
        """Load a calibration file. Raises ConfigError if its `sensor` differs from `identity`."""
        calibration = cls.load(path, "calibration file")
        if calibration.sensor != identity:
            raise ConfigError(
                f"{path} calibrates {calibration.sensor}, but the robot file names {identity}. "
                "If the robot file is right, use that sensor's file or run separation calibrate."
            )
        return calibration

    def compute_age_days(self, today: datetime.date) -> int:
        return (today - self.date).days

    def save(self, path: Path) -> None:
        """Write the calibration as YAML. Raises StorageError if `path` exists."""
        write_new(path, dump_yaml(self.model_dump(mode="json")).encode())
