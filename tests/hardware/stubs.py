"""Stationary stub devices that record their commands, and a manually advanced clock."""

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.devices import Reading


class Clock:
    now_s = 100.0

    def __call__(self):
        return self.now_s


class StubDevice:
    def __init__(self, clock, readings, target=()):
        self.readings = {name: np.array(values, float) for name, values in readings.items()}
        self.sent, self.stops = [], 0
        self.error = self.frozen_s = None
        self._clock, self._target = clock, np.array(target, float)

    def read(self):
        if self.error:
            raise DeviceError(self.error)
        return Reading(self.frozen_s or self._clock(), self.readings)

    def target(self):
        return self.sent[-1] if self.sent else self._target

    def send(self, target):
        self.sent.append(target)

    def stop(self):
        self.stops += 1

    def close(self):
        pass


def create_stub_devices(robot, clock):
    if robot.hand:
        pinch = robot.hand.grasp.pinch_rad
        return {
            "skin": StubDevice(clock, {signals.SKIN_TAXELS: np.zeros((4, 4))}),
            "hand": StubDevice(clock, {signals.HAND_JOINTS: pinch}, pinch),
        }
    centre, opening = robot.arm.bar.centre_m, robot.gripper.limits.contact_opening_m
    arm = {signals.ARM_JOINTS: np.zeros(6), signals.ARM_POSE: [*centre, 0, 0, 0, 1]}
    return {
        "gel": StubDevice(clock, {signals.GEL_SHEAR: np.zeros((8, 6, 2))}),
        "gripper": StubDevice(clock, {signals.GRIPPER_JOINTS: [opening, 0]}, [opening]),
        "arm": StubDevice(clock, arm, centre),
    }
