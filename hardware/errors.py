"""The public import path of the exception that a custom driver raises (docs/own-driver.md)."""

from separation.core.errors import DeviceError

__all__ = ["DeviceError"]
