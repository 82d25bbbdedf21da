"""Tactile signal processing: marker tracking, Tekscan exports and calibration."""

import os
from importlib.util import find_spec

from separation.core.errors import INSTALL_HARDWARE, ConfigError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")

# Silence OpenCV and FFmpeg, whose log lines would obscure this package's one-line errors.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def has_matplotlib() -> bool:
    return find_spec("matplotlib") is not None


def require_opencv() -> None:
    if find_spec("cv2") is None:
        raise ConfigError(f"Processing images needs OpenCV. {INSTALL_HARDWARE}")


def require_matplotlib() -> None:
    if not has_matplotlib():
        raise ConfigError(f"Plotting needs matplotlib. {INSTALL_HARDWARE}")
