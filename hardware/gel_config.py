"""The `gel` section of a robot file."""

from typing import Any

from pydantic import PositiveInt

from separation.core.config import Config


class GelConfig(Config):
    """Shape (rows, cols, 2) of the shear field that a marker-based tactile sensor publishes.

    The column index increases along the grasped object and the row index downwards. Each shear
    vector is (along, down), in metres.
    """

    rows: PositiveInt = 8
    cols: PositiveInt = 6
    driver: dict[str, Any] | None = None
