"""Lookup of a USB camera by serial number, since /dev/videoN depends on the plug-in order."""

import re
from pathlib import Path

from separation.core.errors import DeviceError

BY_ID = Path("/dev/v4l/by-id")
# Match only index0, a USB camera's device node for frames. index1 carries their metadata.
_CAPTURE_LINK = re.compile(r"usb-(.+)_([^_]+)-video-index0")


def list_cameras(by_id: Path = BY_ID) -> list[tuple[str, str, Path]]:
    """Return each camera's serial number, model and device node, without opening it."""
    links = ((_CAPTURE_LINK.fullmatch(link.name), link) for link in sorted(by_id.glob("*")))
    return [(name[2], name[1].replace("_", " "), link) for name, link in links if name]


def find_camera(serial_number: str, by_id: Path = BY_ID) -> Path:
    """Return the camera's current device node, which can change on every reconnection."""
    cameras = list_cameras(by_id)
    matches = [
        link
        for serial, _, link in cameras
        if _normalise_serial_number(serial) == _normalise_serial_number(serial_number)
    ]
    if len(matches) == 1:
        return matches[0]
    available = ", ".join(f"{serial} ({model})" for serial, model, _ in cameras) or "none"
    raise DeviceError(
        f"{'Several cameras have' if matches else 'No camera has'} the gel's serial number "
        f"{serial_number} (found: {available}). Check what is plugged in, or correct serial_number."
    )


def _normalise_serial_number(serial_number: str) -> str:
    """Convert to upper case and strip hyphens, which labels show but USB descriptors omit."""
    return serial_number.replace("-", "").upper()
