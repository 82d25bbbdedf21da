"""Inject one known fault into a World, to verify that the sim-to-real analysis detects it."""

from collections import deque
from dataclasses import replace
from typing import Any, cast

from separation.core.errors import ConfigError
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import GEL_SHEAR, SKIN_TAXELS, Array, Signals
from separation.sim_bridge.world import World

SKIN_GAIN, DEAD_TAXEL, DELAY = "skin-gain", "dead-taxel", "delay"
SOFT_HAND, MARKER_SCALE = "soft-hand", "marker-scale"
FAULTS = {
    SKIN_GAIN: "skin",
    DEAD_TAXEL: "skin",
    DELAY: None,
    SOFT_HAND: "hand",
    MARKER_SCALE: "gel",
}
"""The device that each fault requires, by fault name. None applies to any robot."""

FAULT_SCALE = 0.5
"""Factor that a fault applies to the skin's gain, the hand's stiffness or the markers' scale."""
DEAD_TAXEL_INDEX = (1, 2)
STEP_S, DELAY_STEPS = 0.01, 4


def check_fault(fault: str, robot: RobotConfig) -> None:
    applicable = [
        name for name, device in FAULTS.items() if device in (None, *robot.list_devices())
    ]
    if fault not in applicable:
        raise ConfigError(
            f"Cannot plant {fault!r} in a {robot.task} cell. "
            f"Choose one of: {', '.join(applicable)}."
        )
    skin, (row, col) = robot.skin, DEAD_TAXEL_INDEX
    if fault == DEAD_TAXEL and skin and (row >= skin.rows or col >= skin.cols):
        raise ConfigError(
            f"{DEAD_TAXEL} needs a taxel at row {row}, column {col}, counted from 0, but the skin "
            f"has {skin.rows}×{skin.cols}. Plant another fault."
        )


def inject_fault(world: World, fault: str | None) -> World:
    """Return `world` with a fault that is not reflected in its drivers or calibrations."""
    if fault == SOFT_HAND:
        randomised_world: Any = world
        low, high = randomised_world.randomisation.gain_nm_rad
        randomised_world.randomisation = replace(
            randomised_world.randomisation, gain_nm_rad=(FAULT_SCALE * low, FAULT_SCALE * high)
        )
    elif fault == DELAY:
        return cast(World, _CommandDelayWrapper(world))
    elif fault is not None:
        return cast(World, _SensorFaultWrapper(world, fault))
    return world


class _WorldWrapper:
    def __init__(self, world: World) -> None:
        self._world = world

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)


class _SensorFaultWrapper(_WorldWrapper):
    def __init__(self, world: World, fault: str) -> None:
        super().__init__(world)
        self._fault = fault

    def read_sensors(self, device: str) -> Signals:
        signals = self._world.read_sensors(device)
        if device != FAULTS[self._fault]:
            return signals
        name = GEL_SHEAR if self._fault == MARKER_SCALE else SKIN_TAXELS
        values = signals[name].copy()
        if self._fault == DEAD_TAXEL:
            values[DEAD_TAXEL_INDEX] = 0
        else:
            values *= FAULT_SCALE
        return signals | {name: values}


class _CommandDelayWrapper(_WorldWrapper):
    """Applies each setpoint 40 ms after it was sent, without changing any timestamp."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._step = 0
        self._queue: deque[tuple[int, str, Array]] = deque()

    def apply_target(self, device: str, target: Array) -> None:
        self._queue.append((self._step + DELAY_STEPS, device, target.copy()))

    def advance(self, dt_s: float) -> None:
        for _ in range(round(dt_s / STEP_S)):
            while self._queue and self._queue[0][0] <= self._step:
                self._world.apply_target(*self._queue.popleft()[1:])
            self._world.advance(STEP_S)
            self._step += 1
