"""Runs the re-grasp controller, safety supervisor and simulator in simulated time, without ROS."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from separation.hardware import signals
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.supervisor import SafetySupervisor
from separation.policies.runtime.controller import DONE, HOLD
from separation.policies.runtime.policy_file import Policy
from separation.registry import TASKS
from separation.sim_bridge.world import SimulatedDevice

STEP_S = 0.01


@dataclass(frozen=True)
class Timing:
    """Timing disturbances. Durations are in simulation steps of 10 ms."""

    jitter: int = 0
    miss_probability: float = 0.0
    sensor_lag: int = 0
    gel_period: int = 1
    command_lag: int = 0


DISTURBED_TIMING = Timing(
    jitter=1, miss_probability=0.01, sensor_lag=6, gel_period=4, command_lag=2
)


@dataclass
class Trial:
    outcome: dict | None = None
    truth: dict | None = None
    inputs: list = field(default_factory=list)
    ticks: list = field(default_factory=list)


class Rig:
    def __init__(self, policy="regrasp", robot="regrasp", timing=None):
        self.robot = load_bundled_robot(robot) if isinstance(robot, str) else robot
        self.policy, self.timing = Policy(policy), timing or Timing()
        self.world, self.step_count = TASKS["regrasp"].create_world(self.robot), 0
        self.devices = {
            n: SimulatedDevice(self.world, n, self.get_time_s) for n in self.robot.list_devices()
        }
        self.supervisor = SafetySupervisor(self.robot, self.devices, self.get_time_s)
        self.supervisor.rearm_actuators()
        self._reading_history = deque(maxlen=self.timing.sensor_lag + 1)
        self._pending_commands, self._latest_readings = deque(), {}

    def get_time_s(self):
        return self.step_count * STEP_S

    def create_controller(self):
        return TASKS["regrasp"].create_controller(self.policy, self.robot, None)

    def run_trial(self, seed=0, index=0, until=DONE, reset=True):
        if reset:
            self.world.reset(seed, index)
        controller, trial, timing = self.create_controller(), Trial(), self.timing
        rng, phase, hold_tick_count = np.random.default_rng(index), None, 0
        for _ in range(10):
            self._step_simulation()
        start_step = self.step_count
        self.supervisor.expect_commands(True)
        for period_index in range(5000):
            if period_index % 2 and rng.random() < 2 * timing.miss_probability:
                continue
            due_step = (
                start_step + 5 * period_index + rng.integers(-timing.jitter, timing.jitter + 1)
            )
            while self.step_count < due_step:
                self._step_simulation()
            readings = {name: self._reading_history[0][name] for name in controller.inputs}
            trial.inputs.append(
                (readings, (self.step_count - start_step) * STEP_S, hold_tick_count > 2)
            )
            tick = controller.step(*trial.inputs[-1])
            trial.ticks.append(tick)
            self._pending_commands.append((self.step_count + timing.command_lag, tick.commands))
            if tick.phase != phase:
                self.world.enter_phase(phase := tick.phase)
            hold_tick_count += phase == HOLD
            if hold_tick_count == 2:  # The episode evaluator receives the hold phase one tick late.
                trial.outcome, trial.truth = (
                    self.world.evaluate_outcome(None),
                    self.world.get_ground_truth(),
                )
            if phase == until:
                break
        assert self.supervisor.fault is None
        assert phase == until
        self.supervisor.expect_commands(False)
        return trial

    def _step_simulation(self):
        while self._pending_commands and self._pending_commands[0][0] <= self.step_count:
            commands = self._pending_commands.popleft()[1]
            for device, limiter in self.supervisor.limiters.items():
                self.supervisor.apply_command(
                    device, commands[limiter.command], self.timing.command_lag * STEP_S
                )
        self.world.advance(STEP_S)
        self.step_count += 1
        for reading in self.supervisor.poll():
            stale = (
                signals.GEL_SHEAR in reading.signals and self.step_count % self.timing.gel_period
            )
            self._latest_readings |= {} if stale else reading.signals
        self._reading_history.append(self._latest_readings | self.supervisor.get_targets())
