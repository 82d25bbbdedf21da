"""Any fault stops everything, keeps the grip, and latches."""

import threading
from contextlib import closing

import numpy as np
import pytest

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.drivers.worker import Worker
from separation.hardware.dry_run import DryRunActuator
from separation.hardware.grasp import GRASP_S, sample_grasp_profile
from separation.hardware.robot_config import RobotConfig, load_bundled_robot
from separation.hardware.supervisor import SafetySupervisor
from separation.policies.pellets.controller import PelletController
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.world import PelletWorld
from separation.sim_bridge.world import SimulatedDevice
from tests.hardware.stubs import Clock, create_stub_devices

ROBOT = load_bundled_robot("regrasp-2f85")
CENTRE_M = np.array(ROBOT.arm.bar.centre_m)


class Bench:
    def __init__(self, armed=True):
        self.clock = Clock()
        self.devices = create_stub_devices(ROBOT, self.clock)
        self.supervisor = SafetySupervisor(ROBOT, self.devices, self.clock)
        if armed:
            self.supervisor.rearm_actuators()
            self.supervisor.expect_commands(True)

    def step(self, devices=("arm", "gripper"), age_s=0.0):
        self.clock.now_s += signals.TICK_S
        self.supervisor.poll()
        for device in devices:
            self.supervisor.apply_command(device, self.devices[device].target() + 0.0001, age_s)

    def count_sent(self):
        return len(self.devices["arm"].sent) + len(self.devices["gripper"].sent)


def test_supervisor_start_and_arming_send_nothing():
    bench = Bench(armed=False)
    bench.step()
    bench.supervisor.rearm_actuators()
    bench.step(devices=())
    assert bench.supervisor.armed
    assert bench.count_sent() == 0


FAULTS = {
    "gel has gone silent": lambda b: setattr(b.devices["gel"], "frozen_s", b.clock.now_s),
    "unplugged": lambda b: setattr(b.devices["gripper"], "error", "It is unplugged."),
    "gel/shear that is not finite": lambda b: b.devices["gel"].readings["gel/shear"].fill(np.inf),
    "as (2,), not (8, 6, 2)": lambda b: b.devices["gel"].readings.update({"gel/shear": np.ones(2)}),
    "arm/command was not finite": lambda b: b.supervisor.apply_command(
        "arm", np.full(3, np.nan), 0.0
    ),
    "wrong size": lambda b: b.supervisor.apply_command("arm", np.zeros(2), 0.0),
    "400 ms late": lambda b: b.supervisor.apply_command("arm", CENTRE_M, 0.4),
    "ahead of the clock": lambda b: b.supervisor.apply_command("arm", CENTRE_M, -0.4),
    "No gripper/command": lambda b: [b.step(["arm"]) for _ in range(4)],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_supervisor_fault_stops_all_actuators_within_four_ticks(cause):
    bench = Bench()
    bench.step()
    FAULTS[cause](bench)
    for _ in range(4):
        bench.step()
    assert cause in bench.supervisor.fault
    assert bench.devices["arm"].stops == bench.devices["gripper"].stops == 1
    sent = bench.count_sent()
    bench.step()
    assert bench.count_sent() == sent


def test_supervisor_command_timeout_after_stale_reading_names_device():
    bench = Bench()
    bench.step()
    bench.clock.now_s += 0.04
    bench.devices["arm"].frozen_s = bench.clock.now_s
    bench.supervisor.poll()
    bench.clock.now_s += 0.12
    bench.supervisor.poll()
    assert bench.supervisor.fault.startswith("The arm has gone silent")


def test_supervisor_process_stall_is_named_as_cause():
    bench = Bench()
    bench.devices["gel"].frozen_s = bench.clock.now_s
    bench.clock.now_s += 1.3
    bench.supervisor.poll()
    assert bench.supervisor.fault.startswith("This computer stalled for 1300 ms")


def test_worker_transient_fault_is_raised_once():
    class Flicker(Worker):
        def _serve(self):
            self._report_fault("It flickered.")
            self._publish({})
            flickered.set()
            self._closing.wait()

    flickered = threading.Event()
    with closing(Flicker("flicker")) as device:
        flickered.wait()
        with pytest.raises(DeviceError, match="flickered"):
            device.read()
        assert device.read().signals == {}


def test_controller_low_speed_limit_completes_squeeze_before_withdraw():
    content = load_bundled_robot("pellets").model_dump()
    content["hand"]["limits"]["max_speed_rad_s"] = 0.05
    robot, clock = RobotConfig.model_validate(content), Clock()
    devices = create_stub_devices(robot, clock)
    supervisor, controller = (
        SafetySupervisor(robot, devices, clock),
        PelletController(Policy("pellets"), robot, 1),
    )
    supervisor.rearm_actuators()
    for step in range(400):
        clock.now_s += signals.TICK_S
        supervisor.poll()
        tick = controller.step(supervisor.get_targets(), step * signals.TICK_S, False)
        supervisor.apply_command("hand", tick.commands[signals.HAND_COMMAND], 0.0)
        if tick.phase == "withdraw":
            break
    assert devices["hand"].target() == pytest.approx(robot.hand.grasp.squeeze_rad)


def test_supervisor_fault_stays_latched_until_cleared_and_rearmed():
    bench = Bench()
    bench.devices["gel"].error = "The camera is lost."
    bench.step()
    with pytest.raises(DeviceError, match="camera is lost"):
        bench.supervisor.rearm_actuators()
    bench.devices["gel"].error = None
    bench.step()
    assert bench.count_sent() == 0
    bench.supervisor.rearm_actuators()
    bench.step()
    assert (bench.count_sent(), bench.supervisor.fault) == (2, None)


def test_supervisor_outside_trial_drops_stale_command_without_fault():
    bench = Bench()
    bench.supervisor.expect_commands(False)
    for _ in range(10):
        bench.step(age_s=1.0)
    assert bench.supervisor.armed
    assert bench.count_sent() == 0


def test_supervisor_arm_moved_while_stopped_resumes_from_measured_position():
    bench = Bench()
    bench.step()
    bench.supervisor.stop("Protective stop.")
    shifted_m = CENTRE_M + np.array([0.0, 0.08, 0.05])
    bench.devices["arm"].sent.append(shifted_m)
    bench.step()
    bench.supervisor.rearm_actuators()
    bench.supervisor.apply_command("arm", CENTRE_M, 0.0)
    first_step_m = ROBOT.arm.limits.max_acceleration_m_s2 * signals.TICK_S**2
    assert np.linalg.norm(bench.devices["arm"].sent[-1] - shifted_m) == pytest.approx(first_step_m)


def test_supervisor_arm_outside_workspace_blocks_arming():
    bench = Bench(armed=False)
    bench.devices["arm"].sent.append(CENTRE_M + 1)
    with pytest.raises(DeviceError, match="outside the workspace"):
        bench.supervisor.rearm_actuators()


def test_dry_actuator_offsets_readings_and_sends_nothing():
    arm = create_stub_devices(ROBOT, Clock())["arm"]
    dry = DryRunActuator(arm)
    dry.send(CENTRE_M + 0.01)
    dry.stop()
    assert dry.read().signals[signals.ARM_POSE] == pytest.approx([*(CENTRE_M + 0.01), 0, 0, 0, 1])
    assert (arm.sent, arm.stops) == ([], 0)


@pytest.mark.parametrize("index", range(3))
def test_supervisor_stop_and_rearm_keep_pellets_grasped(index):
    robot, clock = load_bundled_robot("pellets"), Clock()
    world = PelletWorld(robot)
    world.reset(0, index)
    supervisor = SafetySupervisor(
        robot, {d: SimulatedDevice(world, d, clock) for d in robot.list_devices()}, clock
    )

    def run_tick(command_rad):
        supervisor.poll()
        supervisor.apply_command("hand", command_rad, 0.0)
        world.advance(signals.TICK_S)
        clock.now_s += signals.TICK_S

    supervisor.rearm_actuators()
    phase = None
    for step in range(round(2 * GRASP_S / signals.TICK_S)):
        before, (phase, command_rad) = (
            phase,
            sample_grasp_profile(robot.hand.grasp, step * signals.TICK_S),
        )
        if phase != before:
            world.enter_phase(phase)
        run_tick(command_rad)
    held, target_rad = world.get_ground_truth()["count"], world.target("hand")

    supervisor.stop("Stopped.")
    for _ in range(60):
        run_tick(np.array(robot.hand.grasp.open_rad))
    assert world.target("hand").tolist() == target_rad.tolist()
    supervisor.rearm_actuators()
    for _ in range(20):
        run_tick(supervisor.get_targets()[signals.HAND_TARGET])
    assert world.get_ground_truth()["count"] == held >= 4
