"""Helpers for testing a real driver against its emulator."""

import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.drivers.registry import open_device
from separation.hardware.robot_config import RobotConfig, load_bundled_robot

RELAXED_TIMEOUT_S = 1.0
"""A link timeout long enough not to expire on a loaded machine."""
START_M = (0.4, -0.1, 0.3)
JOINTS_RAD = (0.1, -1.2, 1.3, -1.4, -1.5, 0.6)
ROTATION_RAD = (0.0, 3.0, 0.0)
OBJECT_M, STIFFNESS_N_M, COUNT_M = 0.03, 5000.0, 0.00037


class KinematicWorld:
    """A world whose actuators reach targets instantly, with an elastic object in the gripper."""

    def __init__(self, opening_m=0.06):
        self.at = {"arm": np.array(START_M), "gripper": np.array([opening_m])}
        self.history = {"arm": [], "gripper": []}
        self.taxels_n, self.shear_m = np.zeros((4, 4)), np.zeros((8, 6, 2))

    def read_sensors(self, device):
        if device == "skin":
            return {signals.SKIN_TAXELS: self.taxels_n}
        if device == "gel":
            return {signals.GEL_SHEAR: self.shear_m}
        if device == "arm":
            pose = np.array([*self.at["arm"], 0, np.sin(1.5), 0, np.cos(1.5)])
            return {signals.ARM_JOINTS: np.array(JOINTS_RAD), signals.ARM_POSE: pose}
        opening_m = self.at["gripper"][0]
        effort_n = STIFFNESS_N_M * max(OBJECT_M - opening_m, 0)
        return {signals.GRIPPER_JOINTS: np.array([opening_m, effort_n])}

    def target(self, device):
        return self.at[device].copy()

    def apply_target(self, device, target):
        self.at[device] = np.array(target)
        self.history[device].append(np.array(target))


def with_drivers(robot, **drivers):
    """Return `robot` with the given `driver` mappings, by section."""
    content = robot.model_dump()
    for device, driver in drivers.items():
        content[device]["driver"] = driver
    return RobotConfig.parse(content, "The test's robot")


def build_robot(device, driver):
    """Return the bundled 2F-85 robot, matched to KinematicWorld, with `driver` for `device`."""
    robot = load_bundled_robot("regrasp-2f85").model_dump()
    robot["gripper"]["limits"] |= {"contact_opening_m": OBJECT_M, "max_speed_m_s": 0.15}
    robot["gripper"] |= {"count_m": COUNT_M, "stiffness_n_m": STIFFNESS_N_M}
    robot[device]["driver"] = driver
    return RobotConfig.parse(robot, "The test's robot")


def create_emulator(emulator_class, world=None, **options):
    world = world or KinematicWorld()
    emulator = emulator_class(world, threading.Lock(), **options)
    emulator.world = world
    return emulator


@contextmanager
def open_driver(emulator, **keys):
    """Yield the real driver connected to `emulator`. `keys` override its settings."""
    robot = build_robot(emulator.device, emulator.driver | {"timeout_s": RELAXED_TIMEOUT_S} | keys)
    with closing(open_device(robot, emulator.device, Path())) as driver:
        yield driver


def wait_until(condition, timeout_s=20.0):
    """Poll `condition` and return its first truthy result. Fails after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"condition not met within {timeout_s} s"
        time.sleep(0.004)
    return result


def get_fault(driver):
    """Return the driver's current fault message, or "" if there is none."""
    try:
        driver.read()
    except DeviceError as error:
        return str(error)
    return ""


def wait_for_fault(driver, expected_text=""):
    """Wait for a fault message that contains `expected_text`, and return it."""
    return wait_until(lambda: expected_text in (text := get_fault(driver)) and text)


def wait_for_reading(driver):
    """Wait for a reading that was measured after this call, and return its signals."""
    since_s = time.monotonic()

    def get_fresh_signals():
        try:
            latest = driver.read()
        except DeviceError:
            return None
        return latest and latest.measured_s > since_s and latest.signals

    return wait_until(get_fresh_signals)


def skip_readings(driver, readings=5):
    """Wait for `readings` new readings: long enough for a wrongly sent command to take effect."""
    for _ in range(readings):
        wait_for_reading(driver)
