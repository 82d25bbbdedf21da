"""The simulation node: a simulated world behind the same topics and safety limits as hardware."""

import time
from typing import Any

from rosgraph_msgs.msg import Clock

from separation.core.errors import DeviceError
from separation.hardware.signals import TICK_S
from separation.policies.runtime.controller import DONE, HOLD
from separation.policies.runtime.step_scheduler import TICK_NS
from separation.registry import find_task
from separation.ros.nodes.cell import POLL_PERIOD_S, CellNode
from separation.ros.nodes.episode_evaluator import EpisodeEvaluator
from separation.ros.nodes.real_time import RealTimePacer
from separation.sim_bridge.world import LOCKSTEP_TICK_S, SimulatedDevice
from separation.trials.decoding import get_stamp_ns
from separation.trials.record import NodeStatus, TickRecord, Trial
from separation.trials.run_config import RunConfig
from separation.trials.topics import CLOCK, POLICY, POLICY_TICK, STATUS_TOPICS

REPUBLISH_PERIOD_S = 0.1
POLICY_TIMEOUT_S = 10.0


class _WorldNode(CellNode):
    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        task = find_task(run_config.robot.task)
        self.world = task.create_world(run_config.robot, run_config.profile_ranges)
        self.evaluator = EpisodeEvaluator(self, self.world)
        self.time_s = 1.0  # Start at 1 s, because ROS treats time 0 as an uninitialised clock.
        devices = {
            device: SimulatedDevice(self.world, device, lambda: self.time_s)
            for device in run_config.robot.list_devices()
        }
        self.attach_devices(devices, self.get_device_time_s)
        self.subscribe_record(POLICY_TICK, TickRecord, self.on_tick)

    def get_device_time_s(self) -> float:
        return self.time_s

    def on_tick(self, tick: TickRecord) -> None:
        self.evaluator.on_tick(tick)


class RealTimeNode(_WorldNode):
    """Advances the world at the rate of the steady clock."""

    def __init__(self, name: str, run_config: RunConfig) -> None:
        super().__init__(name, run_config)
        self._pacer = RealTimePacer(POLL_PERIOD_S)
        self.create_steady_timer(POLL_PERIOD_S, self._step_world)

    def get_device_time_s(self) -> float:
        return time.monotonic()

    def on_trial_status(self, trial: Trial) -> None:
        self.evaluator.on_trial_status(trial)
        super().on_trial_status(trial)

    def _step_world(self) -> None:
        if not (due_s := self._pacer.consume_elapsed_s()):
            return
        self.world.advance(due_s)
        self.time_s = time.monotonic()
        if self._pacer.consume_tick():
            self.evaluator.publish_truth(self.get_time_ns())
        self.poll_devices()


class LockstepNode(_WorldNode):
    """Advances the world by one tick each time the policy has responded to the last readings."""

    def __init__(self, name: str, run_config: RunConfig) -> None:
        self._now_ns = 10**9
        super().__init__(name, run_config)
        self._clock_publisher = self.create_topic_publisher(CLOCK)
        self._tick: TickRecord | None = None
        self._received_commands: set[str] = set()
        self._policy_status = NodeStatus()
        self._last_advance_s = self._last_publish_s = time.monotonic()
        self.subscribe_record(STATUS_TOPICS[POLICY], NodeStatus, self._on_policy_status)
        self.create_steady_timer(REPUBLISH_PERIOD_S / 2, self._republish_state)

    def get_time_ns(self) -> int:
        return self._now_ns

    def on_trial_status(self, trial: Trial) -> None:
        if self.evaluator.on_trial_status(trial):
            self._advance_clock()
        if not trial.moving:
            self._last_advance_s = time.monotonic()
        super().on_trial_status(trial)
        self._advance_if_ready()

    def on_tick(self, tick: TickRecord) -> None:
        super().on_tick(tick)
        if tick.command_ns == self._now_ns:
            self._tick = tick
            self._advance_if_ready()

    def on_command(self, name: str, message: Any) -> None:
        super().on_command(name, message)
        if get_stamp_ns(message) == self._now_ns:
            self._received_commands.add(name)
            self._advance_if_ready()

    def _on_policy_status(self, status: NodeStatus) -> None:
        self._policy_status = status
        self._advance_if_ready()

    def _advance_if_ready(self) -> None:
        """Step the world once the current tick's record and all of its commands have arrived."""
        tick = self._tick
        if (
            tick is None
            or not self._received_commands >= tick.commands.keys()
            or tick.phase == DONE
        ):
            return
        # Pause simulated time until the outcome is set, so that runs are deterministic.
        if tick.phase != HOLD or self._policy_status.state == "releasing":
            self.world.advance(TICK_S)
            self._advance_clock()

    def _advance_clock(self) -> None:
        self._now_ns += TICK_NS
        self.time_s += LOCKSTEP_TICK_S
        self._tick, self._received_commands, self._last_advance_s = None, set(), time.monotonic()
        self._publish_state()

    def _republish_state(self) -> None:
        """Republish the readings for subscribers that lost them or joined late.

        Raises DeviceError if the policy has not responded within POLICY_TIMEOUT_S.
        """
        trial = self.evaluator.trial
        if trial and trial.moving and time.monotonic() - self._last_advance_s > POLICY_TIMEOUT_S:
            raise DeviceError(
                f"The policy sent no command within {POLICY_TIMEOUT_S:g} s. Launch again."
            )
        if time.monotonic() - self._last_publish_s > REPUBLISH_PERIOD_S:
            self.supervisor.reset_poll_state()
            self._publish_state()

    def _publish_state(self) -> None:
        self._last_publish_s = time.monotonic()
        clock = Clock()
        clock.clock.sec, clock.clock.nanosec = divmod(self._now_ns, 10**9)
        self._clock_publisher.publish(clock)
        self.evaluator.publish_truth(self._now_ns)
        self.poll_devices()


def create_simulation_node(name: str, run_config: RunConfig) -> CellNode:
    return (LockstepNode if run_config.lockstep else RealTimeNode)(name, run_config)
