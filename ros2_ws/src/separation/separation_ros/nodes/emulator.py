"""The emulator node: a simulated world behind the wire protocol of each device."""

import json
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from separation.core.errors import ConfigError
from separation.core.files import write_atomically
from separation.hardware.command_limiters import COMMAND_LIMITERS
from separation.hardware.signals import Array
from separation.registry import find_task
from separation.ros.nodes.cell import POLL_PERIOD_S
from separation.ros.nodes.episode_evaluator import EpisodeEvaluator
from separation.ros.nodes.hand_emulator import HandEmulator
from separation.ros.nodes.real_time import RealTimePacer
from separation.ros.nodes.run_node import RunNode
from separation.ros.services import create_service
from separation.sim_bridge.emulators.base import Link
from separation.sim_bridge.emulators.registry import build_emulators
from separation.sim_bridge.fault_injection import inject_fault
from separation.sim_bridge.world import World
from separation.trials.record import TickRecord, Trial
from separation.trials.run_config import RunConfig
from separation.trials.topics import EMULATOR_FAULT, POLICY_TICK


class _SetpointRecordingWorld:
    """Wraps a world and records each actuator's setpoint and the time of its last change."""

    def __init__(self, world: World, actuators: list[str]) -> None:
        self.time_s = 0.0
        self.targets = {device: world.target(device).tolist() for device in actuators}
        self.moved_s = dict.fromkeys(actuators, 0.0)
        self._world = world

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)

    def advance(self, dt_s: float) -> None:
        self._world.advance(dt_s)
        self.time_s += dt_s

    def apply_target(self, device: str, target: Array) -> None:
        self._world.apply_target(device, target)
        if target.tolist() != self.targets[device]:
            self.targets[device], self.moved_s[device] = target.tolist(), self.time_s


class EmulatorNode(RunNode):
    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        robot = run_config.robot
        world = find_task(robot.task).create_world(robot, run_config.profile_ranges)
        world = inject_fault(world, run_config.plant)
        self._world: Any = _SetpointRecordingWorld(
            world, [name for name in robot.list_devices() if name in COMMAND_LIMITERS]
        )
        self._lock = threading.Lock()
        emulators = build_emulators(
            robot, self._world, self._lock, run_config.emulated_robot_file.parent
        )
        self._emulators: dict[str, Any] = {
            device: self.resources.enter_context(emulator) for device, emulator in emulators.items()
        }
        if robot.hand:
            self._emulators["hand"] = HandEmulator(self, self._world, self._lock)
        self._evaluator = EpisodeEvaluator(self, self._world, self._lock)
        self._pacer = RealTimePacer(POLL_PERIOD_S)
        # Prepare scenes in a thread: sampling a grasp of flat parts exceeds the reading timeout.
        executor = self.resources.enter_context(ThreadPoolExecutor(1))
        self._pending_trials: deque[Future[Trial]] = deque()
        self.subscribe_trial_status(
            lambda trial: self._pending_trials.append(
                executor.submit(self._evaluator.prepare_trial, trial)
            )
        )
        self.subscribe_record(POLICY_TICK, TickRecord, self._evaluator.on_tick)
        create_service(self, EMULATOR_FAULT, self._set_links)
        self.create_steady_timer(POLL_PERIOD_S, self._step_world)

        sections = robot.model_dump(mode="json", exclude_none=True, exclude={"policy"})
        for device, emulator in self._emulators.items():
            sections[device]["driver"] = emulator.driver
        write_atomically(run_config.emulated_robot_file, json.dumps(sections, indent=1).encode())

    def _step_world(self) -> None:
        while self._pending_trials and self._pending_trials[0].done():
            self._evaluator.on_trial_status(self._pending_trials.popleft().result())
        if not (due_s := self._pacer.consume_elapsed_s()):
            return
        with self._lock:
            self._world.advance(due_s)
        if "hand" in self._emulators:
            self._emulators["hand"].publish_joint_state()
        if self._pacer.consume_tick():
            setpoint_log = {
                name: getattr(self._world, name) for name in ("time_s", "targets", "moved_s")
            }
            self._evaluator.publish_truth(self.get_time_ns(), **setpoint_log)

    def _set_links(self, arguments: Mapping[str, Any]) -> str:
        """Apply link states such as `skin: silent`, and return the world time in seconds."""
        links = {link.name.lower(): link for link in Link}
        for device, state in arguments.items():
            if device not in self._emulators or str(state) not in links:
                raise ConfigError(
                    f"Cannot set {device} to {state}. Set any of {', '.join(self._emulators)} "
                    f"to one of {', '.join(links)}."
                )
        for device, state in arguments.items():
            self._emulators[device].link = links[state]
        return f"{self._world.time_s:.3f}"
