"""Creation, planning, look-up and locking of an order's state file."""

import fcntl
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from separation.core.config import expand_user_path
from separation.core.errors import ConfigError, PolicyError
from separation.dispense.batches import (
    compute_exact_probability,
    describe_split,
    list_available_batches,
    split_order,
)
from separation.dispense.options import DispenseOptions
from separation.dispense.order_state import ORDER_FILE, OrderState
from separation.policies.pellets.verdict import Rates, Thresholds
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.trials.policy_selection import get_source, resolve_robot_and_policy
from separation.trials.run_config import POLICY_FILE, RunConfig

TASK = "pellets"


def load_dispensing_policy(options: DispenseOptions) -> Policy:
    """Load the policy that `options` select, and check that it can dispense with their robot."""
    _, robot, policy = resolve_robot_and_policy(options.run_options())
    if robot.task != TASK or not policy.meta.targets:
        raise ConfigError(f"Only the {TASK} task can dispense. Give its policy and robot file.")
    if policy.meta.needs_truth:
        raise PolicyError(
            f"The policy {policy.name} reads ground truth, but an order uses only the sensors. "
            "Give another --policy."
        )
    find_task(TASK).create_controller(policy, robot, policy.meta.targets[0])
    return policy


def create_order_state(options: DispenseOptions, policy: Policy) -> OrderState:
    return OrderState(
        version=1,
        ordered=options.count,
        verify=not options.no_verify,
        source=get_source(options.run_options()),
        policy_sha256=policy.sha256,
        seed=options.seed,
    )


def plan_batches(state: OrderState, policy: Policy, min_exact_probability: float) -> str:
    """Split the undelivered parts into `state.to_deliver`, and return a description of that."""
    rates = {
        target: Rates.from_policy(policy.meta, target) or _measure_rates(policy, target)
        for target in policy.meta.targets
        if not state.verify or Thresholds.from_policy(policy.meta, target).done_above < 1
    }
    if not (batches := list_available_batches(rates, state.verify)):
        raise PolicyError(
            f"The policy {policy.name} never {'calls a grasp done' if state.verify else 'succeeds'}"
            ", so it cannot fill an order. Train it further, or choose another."
        )
    state.to_deliver = split_order(state.ordered - state.delivered, batches, min_exact_probability)
    state.rejection_count = 0
    is_below_minimum = compute_exact_probability(state.to_deliver) < min_exact_probability
    note = " No split is more exact." if is_below_minimum else ""
    return f"Delivering {describe_split(state.to_deliver)}.{note}"


def _measure_rates(policy: Policy, target: int) -> Rates:
    from separation.dispense.episodes import measure_rates  # Imports MuJoCo.

    return measure_rates(policy, target)


def check_same_order(stored: OrderState, requested: OrderState, path: Path) -> None:
    """Raise `ConfigError` if the options of a resumed order differ from those stored at `path`."""
    sources = {"simulation": "without --robot and --emulate", "emulation": "with --emulate"}
    remedies = {
        "ordered": f"for {stored.ordered}",
        "source": sources.get(stored.source, "with --robot, and without --emulate"),
        "verify": f"{'without' if stored.verify else 'with'} --no-verify",
        "seed": f"with --seed {stored.seed}",
        "policy_sha256": f"with the policy {path.parent / POLICY_FILE}",
    }
    for key, remedy in remedies.items():
        if getattr(stored, key) != getattr(requested, key):
            raise ConfigError(
                f"The order in {path.parent} was placed {remedy}. Resume it with the same options."
            )


def describe_resume_command(state: OrderState, path: Path, recounted: bool = False) -> str:
    """Return the instruction for resuming. With `recounted`, it says to omit `--in-tray`."""
    option = f"--resume {shlex.quote(str(path.parent))}"
    if state.uncertain:
        return f"Count the tray, and repeat the command with {option} --in-tray COUNT"
    return f"To go on, repeat the command{' without --in-tray, and' * recounted} with {option}"


def describe_unfinished_order(output_directory: Path, new_state: OrderState) -> str | None:
    """Return a warning if the latest order from the same source may have left parts in the tray.

    Repeating a command after a crash starts a new order, which assumes an empty tray.
    """
    for path in sorted(expand_user_path(output_directory).glob(f"*/{ORDER_FILE}"), reverse=True):
        with suppress(ConfigError):
            if (previous := OrderState.read(path)).source != new_state.source:
                continue
            if previous.complete or not (previous.delivered or previous.uncertain):
                return None
            return (
                f"This is a new order, for an empty tray. The last one stopped with "
                f"{previous.format_progress()}. {describe_resume_command(previous, path)}"
            )
    return None


def find_order_file(resume_path: Path) -> Path:
    """Return the state file, given that file, its directory, or a run that resumed the order."""
    path = expand_user_path(resume_path).resolve()
    if path.is_file():
        return path
    if (path / ORDER_FILE).is_file():
        return path / ORDER_FILE
    with suppress(OSError, ValueError):
        if (order_path := RunConfig.from_directory(path).order_path) and order_path.is_file():
            return order_path
    raise ConfigError(f"There is no {ORDER_FILE} in {resume_path}. Give the directory of an order.")


@contextmanager
def lock_order(path: Path) -> Iterator[None]:
    """Lock the directory of the state file. The kernel releases the lock if the process dies."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"The order in {path.parent} is running. Stop it first.") from None
        yield
    finally:
        os.close(descriptor)
