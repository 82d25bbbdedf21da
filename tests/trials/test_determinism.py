"""A simulated trial's commands do not depend on the trial before it."""

from itertools import dropwhile, islice

import pytest

from separation.hardware.robot_config import load_bundled_robot
from separation.registry import find_task
from separation.trials.offline import simulate_ticks
from tests.analysis.bags import load_policy, select_target


def simulate_trial(world, name, index):
    return simulate_ticks(
        world, load_bundled_robot(name), load_policy(name), select_target(name, index), 7, index
    )


def collect_commands(ticks, first_phase):
    """Return the commands from `first_phase` on. Earlier ones move to the start pose."""
    return [
        {signal: values.tolist() for signal, values in tick["commands"].items()}
        for tick in dropwhile(lambda tick: tick["phase"] != first_phase, ticks)
    ]


@pytest.mark.parametrize(
    ("name", "first_phase"), [("pellets", "close"), ("regrasp", "grip"), ("regrasp-2f85", "grip")]
)
@pytest.mark.parametrize("abort_tick", [12, 30, 47, 90, None])
def test_trial_after_abort_or_completion_repeats_fresh_commands(name, first_phase, abort_tick):
    robot = load_bundled_robot(name)
    fresh_world, used_world = (find_task(robot.task).create_world(robot) for _ in range(2))
    expected = collect_commands(simulate_trial(fresh_world, name, 1), first_phase)
    list(islice(simulate_trial(used_world, name, 0), abort_tick))
    assert len(expected) > 20
    assert collect_commands(simulate_trial(used_world, name, 1), first_phase) == expected
