"""Driver for a GelSight with markers, read from a USB camera, an HTTP stream or a video file."""

import datetime
from contextlib import closing
from pathlib import Path
from typing import Self

from pydantic import Field, HttpUrl, model_validator

from separation.core import config as settings
from separation.core.errors import DeviceError
from separation.hardware.gel_config import GelConfig
from separation.hardware.signals import GEL_SHEAR, Array
from separation.hardware.tactile import image_sources
from separation.hardware.tactile.gel_calibration import GelCalibration, ShearField, fit_gel
from separation.hardware.tactile.layout import Orientation
from separation.hardware.tactile.preprocessing import preprocess_image
from separation.hardware.tactile.sensor import RawFrame, TactileSensor
from separation.hardware.tactile.video import read_images

MINI_CROP = 0.15
"""The fraction that the vendor's software crops from each edge of a GelSight Mini's image."""
MIN_VISIBLE_FRACTION = 0.6
"""With a smaller fraction of markers visible, too much of the shear field would be interpolated."""


class Config(settings.Config):
    """The keys of `gel.driver` for `name: gelsight`."""

    serial_number: settings.SerialNumber | None = None
    url: HttpUrl | None = None
    file: Path | None = None
    loop: bool = False
    """Restart `file` when it ends."""
    crop: float | None = Field(default=None, ge=0, le=0.4)
    """Fraction cropped from each edge. Default: MINI_CROP for a USB camera, otherwise 0."""
    orientation: Orientation = Orientation(quarter_turns=1)
    """Rotation and mirroring from image to shear field. The default aligns their long axes."""
    calibration: Path | None = None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if sum(bool(source) for source in (self.serial_number, self.url, self.file)) != 1:
            raise ValueError("give one of serial_number, url and file")
        if self.url and (self.url.scheme != "http" or self.url.username):
            raise ValueError("url must be plain http://, without a user name")
        return self

    @property
    def identity(self) -> str:
        """The image source's name in messages and calibration files."""
        return str(self.url or self.file or f"camera {self.serial_number}")


class GelSight(TactileSensor):
    """Tracks the gel's markers, and publishes their displacement (rows, cols, 2) in m."""

    def __init__(self, config: Config, section: GelConfig, config_directory: Path) -> None:
        self._config, self._config_directory = config, config_directory
        default_crop = MINI_CROP if config.serial_number else 0.0
        self._crop = default_crop if config.crop is None else config.crop
        self.has_mini_crop = self._crop == MINI_CROP
        self.identity = config.identity
        self.calibration = self._load_calibration()
        self._field = None
        if self.calibration:
            shape = (section.rows, section.cols)
            self._field = ShearField(self.calibration, config.orientation, *shape)
        super().__init__(f"The gel on {self.identity}")

    def _load_calibration(self) -> GelCalibration | None:
        """Return the configured calibration, else one fitted to a video's first frame, or None."""
        if self._config.calibration:
            return GelCalibration.load_for_sensor(
                self._config_directory / self._config.calibration, self.identity
            )
        if self._config.file:  # A recording is assumed to start with an unloaded gel.
            first_image = next(read_images(self._config_directory / self._config.file))
            reference_images = [preprocess_image(first_image, self._crop)]
            return fit_gel(reference_images, sensor=self.identity, date=datetime.date.today())
        return None

    def _iter_images(self) -> image_sources.ImageStream:
        """Yield (measurement time in s, cropped image) from the configured source."""
        config, crop = self._config, self._crop
        if config.serial_number:
            yield from image_sources.iter_camera_images(config.serial_number, crop)
        elif config.file:
            yield from image_sources.iter_file_images(self._config_directory / config.file, crop)
            while config.loop:
                yield from image_sources.iter_file_images(
                    self._config_directory / config.file, crop
                )
            self._report_fault(f"{self._label} has ended. Set gel.driver.loop to repeat it.")
            self._closing.wait()
        else:
            yield from image_sources.iter_http_images(str(config.url), crop)

    def _serve(self) -> None:
        with closing(self._iter_images()) as images:
            for measured_s, image in images:
                if self._closing.is_set():
                    return
                self._process_image(measured_s, image)

    def _process_image(self, measured_s: float, image: Array) -> None:
        """Store the raw `image` and publish its shear field, or report why tracking failed."""
        self._raw = RawFrame(measured_s, image)
        if self._field is None:
            self._report_uncalibrated("gel")
            return
        try:
            shear_m, visible_fraction = self._field.measure_shear(image)
        except DeviceError as error:
            self._report_fault(f"{self._label} does not fit its calibration. {error}")
            return
        if visible_fraction >= MIN_VISIBLE_FRACTION:
            self._publish({GEL_SHEAR: shear_m}, measured_s)
        else:
            self._report_fault(
                f"{self._label} shows only {visible_fraction:.0%} of its markers (minimum "
                f"{MIN_VISIBLE_FRACTION:.0%}). Check its illumination and gel. After replacing the "
                "gel, run separation calibrate."
            )
