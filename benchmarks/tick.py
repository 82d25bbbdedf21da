"""Time a policy tick, including the command limiter, against the paper's T̂ networks in torch."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from comparing import Row, measure_cpu_ms_per_item

from separation.hardware.command_limiters import HandCommandLimiter
from separation.hardware.grasp import SEPARATE
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.signals import HAND_COMMAND, HAND_TARGET, TICK_S
from separation.policies.pellets.baseline.config import PaperRecipe
from separation.policies.pellets.baseline.networks import (
    ESTIMATOR_FRAME_COUNT,
    ActorCriticLayers,
    ObservationEncoder,
)
from separation.policies.runtime.pausable_controller import PausableController
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.trials.offline import simulate_ticks

ROUNDS, TARGET = 15, 2
ROBOT, TASK = load_bundled_robot("pellets"), find_task("pellets")
Step = Callable[[dict], object]


def create_controller_step(policy: Policy, warmup_records: list[dict]) -> Step:
    """Return a step of the controller and the command limiter, after replaying `warmup_records`."""
    controller, limiter = (
        PausableController(TASK.create_controller(policy, ROBOT, TARGET)),
        HandCommandLimiter(ROBOT),
    )
    limiter.reset_target(warmup_records[0]["inputs"][HAND_TARGET])

    def step(record: dict) -> object:
        tick = controller.step(record["inputs"], record["time_s"], release=False)
        return limiter.apply(tick.commands[HAND_COMMAND], record["inputs"], TICK_S)

    for record in warmup_records:
        step(record)
    return step


def create_paper_step() -> Step:
    """Return a step of only the untrained estimator and actor, on precomputed inputs."""
    encoder = ObservationEncoder(recipe := PaperRecipe(observation="t-hat"))
    hidden = ActorCriticLayers(encoder.output_size, encoder.output_size, recipe).actor
    actor = torch.nn.Sequential(hidden, torch.nn.Linear(recipe.width, encoder.joint_count))
    stack = torch.randn(1, ESTIMATOR_FRAME_COUNT * encoder.history.frame_size)
    actor_input = torch.randn(1, encoder.output_size)
    return torch.inference_mode()(
        lambda _: (encoder.estimator(stack), np.asarray(actor(actor_input)))
    )


def measure_rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    policy, networks = Policy("pellets"), create_paper_step()
    records = list(simulate_ticks(TASK.create_world(ROBOT), ROBOT, policy, TARGET, seed=0, index=0))
    separating = [record for record in records if record["phase"] == SEPARATE]
    warmup_records = records[: separating[0]["index"]]
    methods = {
        "ours": partial(create_controller_step, policy, warmup_records),
        "paper": lambda: networks,
    }
    times_ms = measure_cpu_ms_per_item(methods, separating, ROUNDS)
    yield Row(
        "A pellet tick, from readings to a safe command",
        f"{times_ms['ours']:.3f} ms",
        f"{times_ms['paper']:.3f} ms, the paper's T̂ networks in torch",
        [times_ms["paper"] / times_ms["ours"]],
        min_ratio=5,
    )
