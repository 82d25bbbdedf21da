"""A lock-step trial without ROS: the nodes' world, safety supervisor and controller in one loop."""

from collections.abc import Iterator
from typing import Any

from separation.core.errors import DeviceError
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import TICK_S
from separation.hardware.supervisor import SafetySupervisor
from separation.policies.runtime.controller import DONE, HOLD
from separation.policies.runtime.pausable_controller import PausableController
from separation.policies.runtime.policy_file import Policy
from separation.policies.runtime.step_scheduler import TICK_NS
from separation.registry import find_task
from separation.sim_bridge.world import LOCKSTEP_TICK_S, SimulatedDevice, World
from separation.trials.faults import DIVERGED


def simulate_ticks(
    world: World, robot: RobotConfig, policy: Policy, target: int | None, seed: int, index: int
) -> Iterator[dict[str, Any]]:
    """Yield each tick as a dict of the `TickRecord` fields except `trial`, with array signals.

    Raises `DeviceError` if the safety supervisor latches or the simulation diverges.
    """
    controller = PausableController(find_task(robot.task).create_controller(policy, robot, target))
    tick_index, phase, release = 0, None, False

    def get_time_s() -> float:
        return tick_index * LOCKSTEP_TICK_S

    world.reset(seed, index)
    supervisor = SafetySupervisor(
        robot, {d: SimulatedDevice(world, d, get_time_s) for d in robot.list_devices()}, get_time_s
    )
    supervisor.rearm_actuators()
    while phase != DONE:
        signals = (
            supervisor.get_targets() | world.get_true_signals()
            if policy.meta.needs_truth
            else supervisor.get_targets()
        )
        for reading in supervisor.poll():
            signals |= reading.signals
        if supervisor.fault or world.diverged:
            raise DeviceError(supervisor.fault or DIVERGED.message)
        readings = {name: signals[name] for name in controller.inputs}
        tick = controller.step(readings, tick_index * TICK_S, release)
        for device, limiter in supervisor.limiters.items():
            supervisor.apply_command(device, tick.commands[limiter.command], age_s=0.0)
        yield {
            "index": tick_index,
            "time_s": tick_index * TICK_S,
            "release": release,
            "steps_done": 0,
            "stamps_ns": dict.fromkeys(readings, tick_index * TICK_NS),
            "inputs": readings,
            "phase": tick.phase,
            "waiting_for": None,
            "commands": tick.commands,
            "estimates": tick.estimates,
            "command_ns": tick_index * TICK_NS,
            "latency_ms": 0.0,
            "missed_ticks": 0,
        }
        if tick.phase != phase:
            world.enter_phase(phase := tick.phase)
        release |= phase == HOLD
        world.advance(TICK_S)
        tick_index += 1
