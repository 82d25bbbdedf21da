"""Measure the CPU load of the re-grasp robot's drivers and emulators in real time.

Usage: python benchmarks/drivers.py [SECONDS]. The arm goes up and down and the gripper opens and
closes. Each result is a fraction of one core. Linux only.
"""

import json
import math
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import psutil

from separation.core.errors import DeviceError
from separation.hardware.drivers.registry import open_device
from separation.hardware.robot_config import RobotConfig, load_bundled_robot
from separation.hardware.signals import TICK_S
from separation.sim_bridge.emulators.registry import build_emulators
from separation.sim_bridge.regrasp.world import build_world

STEP_S = 0.01


def read_thread_cpu_s() -> dict[str, float]:
    thread_cpu_s = {
        thread.name.split(" on ")[0].split(" at ")[0]: time.clock_gettime(
            time.pthread_getcpuclockid(thread.ident)
        )
        for thread in threading.enumerate()
        if thread.ident
    }
    thread_cpu_s["physics and commands"] = thread_cpu_s.pop("MainThread")
    children_s = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return thread_cpu_s | {"ur_rtde's process": children_s, "all": time.process_time() + children_s}


def main() -> None:
    duration_s = float(sys.argv[1]) if len(sys.argv) > 1 else 10.0
    content = load_bundled_robot("regrasp-2f85").model_dump() | {"timeouts": {"reading_s": 1.0}}
    robot, lock = RobotConfig.parse(content, "The robot"), threading.Lock()
    world = build_world(robot)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name, emulator in build_emulators(robot, world, lock, directory).items():
            content[name]["driver"] = stack.enter_context(emulator).driver
        robot = RobotConfig.parse(content, "The robot")
        devices = {
            name: stack.enter_context(closing(open_device(robot, name, directory)))
            for name in robot.list_devices()
        }
        initial_targets: dict[str, np.ndarray] = {}
        while len(initial_targets) < 2:
            time.sleep(TICK_S)
            with suppress(DeviceError):
                initial_targets = {name: devices[name].target() for name in ("arm", "gripper")}
        before, start_s = read_thread_cpu_s(), time.monotonic()
        for step in range(round(duration_s / STEP_S)):
            time.sleep(max(start_s + step * STEP_S - time.monotonic(), 0.0))
            with lock:
                world.advance(STEP_S)
            if step % round(TICK_S / STEP_S) == 0:
                amplitude = 1 - math.cos(3 * step * STEP_S)
                devices["arm"].send(initial_targets["arm"] + (0, 0, 0.01 * amplitude))
                devices["gripper"].send(initial_targets["gripper"] - 0.0035 * amplitude)
                for device in devices.values():
                    device.read()
        wall_s = time.monotonic() - start_s
        core_fractions = {
            name: round((s - before[name]) / wall_s, 3) for name, s in read_thread_cpu_s().items()
        }
    print(json.dumps(core_fractions, indent=2))


if __name__ == "__main__":
    main()
