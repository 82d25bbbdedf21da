import numpy as np
import pytest

from separation.core.errors import DeviceError
from separation.policies.runtime.controller import Tick
from separation.policies.runtime.pausable_controller import PausableController
from separation.policies.runtime.step_scheduler import ControlStepScheduler

MS = 10**6


def create_scheduler(lockstep=False):
    return ControlStepScheduler(("joints", "skin"), 1000 * MS, 0.15, lockstep)


def submit_readings(scheduler, joints_ms, skin_ms=None, now_ms=None):
    stamps = {"joints": joints_ms * MS, "skin": (skin_ms or joints_ms) * MS}
    return scheduler.is_due(stamps, (now_ms or joints_ms) * MS)


def test_scheduler_jittered_readings_give_one_tick_per_period():
    scheduler, jitter = create_scheduler(), np.random.default_rng(0).uniform(0, 4, 2000)
    ticks = [t for t in 900 + 10 * np.arange(2000) + jitter if submit_readings(scheduler, int(t))]
    assert (len(ticks), scheduler.missed_tick_count) == (398, 0)
    assert np.abs(ticks - (1000 + 50 * np.arange(398))).max() < 5


def test_scheduler_counts_missed_ticks_and_raises_after_timeout():
    scheduler = create_scheduler()
    assert submit_readings(scheduler, 1000)
    assert submit_readings(scheduler, 1150)
    assert scheduler.missed_tick_count == 2
    with pytest.raises(DeviceError, match="missed 5 consecutive ticks"):
        submit_readings(scheduler, 1450)


def test_scheduler_stale_reading_raises_device_error():
    assert submit_readings(create_scheduler(), 1000, skin_ms=850)
    with pytest.raises(DeviceError, match=r"The skin is silent.*0\.15 s"):
        submit_readings(create_scheduler(), 1000, skin_ms=849)
    # If every reading is stale, the computer stalled, so the error names no device.
    with pytest.raises(DeviceError, match="joints reached the policy 200 ms late"):
        submit_readings(create_scheduler(), 1000, now_ms=1200)


def test_scheduler_lockstep_waits_for_all_readings_and_ignores_duplicates():
    scheduler = create_scheduler(lockstep=True)
    assert [submit_readings(scheduler, 1050, skin) for skin in (1000, 1050, 1050)] == [
        False,
        True,
        False,
    ]


class TimeEchoController:
    inputs = ()

    def step(self, readings, time_s, release):
        return Tick("open" if time_s < 1 else "close", {"time": time_s})


def test_pausable_controller_pauses_until_step_is_done():
    controller = PausableController(TimeEchoController(), [("close", "Dive")])
    outputs = [
        (controller.step({}, time_s, False, steps_done).commands["time"], controller.waiting_for)
        for time_s, steps_done in enumerate([0, 0, 0, 0, 1, 1])
    ]
    assert outputs == [(0, None), (1, "Dive"), (1, "Dive"), (1, "Dive"), (2, None), (3, None)]
