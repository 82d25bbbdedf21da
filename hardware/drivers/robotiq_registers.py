"""Register layout and unit conversions of the Robotiq 2F-85 (instruction manual, chapter 4)."""

import struct
from dataclasses import dataclass
from typing import Self

COMMAND_ADDRESS, STATUS_ADDRESS, REGISTER_COUNT = 1000, 2000, 3
SLAVE_ID, BAUD = 9, 115200
URCAP_PORT = 63352

COUNT_M = 0.00037
"""Nominal change of the opening per position count, with the stock fingers."""
OPEN_COUNT, CLOSED_COUNT, MAX_COUNT = 3, 230, 255
SPEED_RANGE_M_S = (0.02, 0.15)
FORCE_RANGE_N = (20.0, 235.0)
"""Grip force range from the data sheet. The force register has no exact value in newtons."""

RESET, ACTIVATING, ACTIVE = 0, 1, 3
"""Values of gSTA."""
MOVING, CONTACT_OPENING, CONTACT_CLOSING, AT_TARGET = 0, 1, 2, 3
"""Values of gOBJ."""
NOT_ACTIVATED, COMMUNICATION_TIMEOUT = 0x07, 0x09
"""Values of gFLT that clear by themselves."""
FIRST_MAJOR_FAULT = 0x0A
"""gFLT values from this one upwards are cleared only by a reset and a new activation."""
RELEASED = 0x0F
FAULTS = {
    0x05: "activation not finished",
    NOT_ACTIVATED: "not activated",
    0x08: "too hot",
    0x0A: "supply voltage too low",
    0x0B: "emergency release running",
    0x0C: "internal fault",
    0x0D: "activation failed",
    0x0E: "overcurrent",
    RELEASED: "emergency release finished",
}

_WORDS = struct.Struct(f">{REGISTER_COUNT}H")


@dataclass(frozen=True, kw_only=True)
class Command:
    """The command registers: rACT, rGTO, rATR, and rPR, rSP and rFR as counts from 0 to 255."""

    activate: bool = False
    go: bool = False
    release: bool = False
    """rATR, the emergency release. It overrides all other fields. The driver never sets it."""
    position: int = 0
    speed: int = 0
    force: int = 0

    def to_registers(self) -> list[int]:
        """Return the three 16-bit register values."""
        flags = self.activate | self.go << 3 | self.release << 4
        return list(_WORDS.unpack(bytes([flags, 0, 0, self.position, self.speed, self.force])))

    @classmethod
    def from_registers(cls, registers: list[int]) -> Self:
        flags, _, _, position, speed, force = _WORDS.pack(*registers)
        return cls(
            activate=bool(flags & 1),
            go=bool(flags & 8),
            release=bool(flags & 16),
            position=position,
            speed=speed,
            force=force,
        )


@dataclass(frozen=True, kw_only=True)
class Status:
    """The status registers, in field order: gSTA, gGTO, gOBJ, gFLT, gPR and gPO."""

    state: int
    go: bool
    object_status: int
    fault: int
    """gFLT, with the optional controller's kFLT in the high four bits."""
    requested_position: int
    position: int

    @property
    def is_stalled_closing(self) -> bool:
        """Whether an object stopped the closing fingers. gOBJ is valid only while gGTO is set."""
        return self.go and self.object_status == CONTACT_CLOSING

    @property
    def gripper_fault(self) -> int:
        return self.fault & 0x0F

    @property
    def controller_fault(self) -> int:
        return self.fault >> 4

    def to_registers(self) -> list[int]:
        """Return the three 16-bit register values, with a motor current of 0."""
        flags = (self.state != RESET) | self.go << 3 | self.state << 4 | self.object_status << 6
        return list(
            _WORDS.unpack(bytes([flags, 0, self.fault, self.requested_position, self.position, 0]))
        )

    @classmethod
    def from_registers(cls, registers: list[int]) -> Self:
        flags, _, fault, requested_position, position, _ = _WORDS.pack(*registers)
        return cls(
            state=flags >> 4 & 3,
            go=bool(flags & 8),
            object_status=flags >> 6,
            fault=fault,
            requested_position=requested_position,
            position=position,
        )


@dataclass(frozen=True)
class PositionScale:
    """Linear conversion between position counts (increasing on closing) and the opening in m."""

    count_m: float
    closed_count: int = CLOSED_COUNT

    def to_opening_m(self, count: float) -> float:
        return max(self.closed_count - count, 0) * self.count_m

    def to_count(self, opening_m: float) -> int:
        return round(min(max(self.closed_count - opening_m / self.count_m, 0), MAX_COUNT))


def from_count(count: int, value_range: tuple[float, float]) -> float:
    """Return the nominal speed or force of `count`, with 0 to 255 spanning `value_range`."""
    return value_range[0] + (value_range[1] - value_range[0]) * count / MAX_COUNT


def to_count(value: float, value_range: tuple[float, float]) -> int:
    """Return the count (0 to 255) nearest to the speed or force `value` within `value_range`."""
    return round(
        MAX_COUNT * min(max((value - value_range[0]) / (value_range[1] - value_range[0]), 0), 1)
    )
