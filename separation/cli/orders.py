"""Execution of `separation dispense`: fill a new order, resume one, or evaluate many."""

import json
from pathlib import Path
from typing import Any

from separation.cli.output import print_message, print_table
from separation.cli.runs import execute_run, get_exit_status
from separation.dispense import order
from separation.dispense.batches import compute_exact_probability
from separation.dispense.options import DispenseOptions
from separation.dispense.order_state import ORDER_FILE, OrderState
from separation.dispense.result import format_order_lines, format_orders_table, summarise_orders
from separation.hardware.drivers.ros2_control import require_ros
from separation.policies.runtime.policy_file import Policy
from separation.ros.prepare import prepare_run
from separation.trials.faults import Fault, FaultCode
from separation.trials.run_config import RunConfig


def run_order(options: DispenseOptions) -> int:
    """Fill, resume or evaluate the order that `options` describe, and return the exit status."""
    policy = order.load_dispensing_policy(options)
    state = order.create_order_state(options, policy)
    if options.orders:
        return _evaluate_orders(options, policy, state, options.orders)
    require_ros()
    if options.resume:
        return _resume_order(options, policy, state, order.find_order_file(options.resume))
    if warning := order.describe_unfinished_order(options.out, state):
        print_message(warning)
    print_message(order.plan_batches(state, policy, options.exact))
    run_config = prepare_run(options.run_options(), Path(ORDER_FILE))
    with order.lock_order(path := run_config.run_directory / ORDER_FILE):
        return _fill_order(options, run_config, state, path)


def _evaluate_orders(
    options: DispenseOptions, policy: Policy, initial_state: OrderState, order_count: int
) -> int:
    from separation.dispense.scoring import fill_orders  # Imports MuJoCo.

    print_message(order.plan_batches(initial_state, policy, options.exact))
    result = summarise_orders(fill_orders(policy, initial_state, order_count)) | {
        "portions": [batch.count for batch in initial_state.to_deliver],
        "expected_exact_rate": compute_exact_probability(initial_state.to_deliver),
    }
    if options.json:
        print(json.dumps(result))
    else:
        print_table(format_orders_table(result))
    return 0


def _resume_order(
    options: DispenseOptions, policy: Policy, requested_state: OrderState, path: Path
) -> int:
    with order.lock_order(path):
        state = OrderState.read(path)
        order.check_same_order(state, requested_state, path)
        if options.in_tray is not None:
            progress = state.format_progress()
            state.record_recount(options.in_tray, options.after_grasps)
            print_message(
                f"The order had {progress}. Your count of {options.in_tray} replaces that."
            )
        if state.uncertain:
            return _finish_order(options, state, path)
        if state.delivered >= state.ordered:
            state.to_deliver = []
            state.save(path)
            return _finish_order(options, state, path)
        print_message(f"Resuming with {state.format_progress()}.")
        print_message(order.plan_batches(state, policy, options.exact))
        return _fill_order(options, prepare_run(options.run_options(), path), state, path)


def _fill_order(
    options: DispenseOptions, run_config: RunConfig, state: OrderState, path: Path
) -> int:
    state.save(path)
    print_message(f"The order file is {path}.")
    execute_run(run_config)
    return _finish_order(options, OrderState.read(path), path, run_config)


def _finish_order(
    options: DispenseOptions, state: OrderState, path: Path, run_config: RunConfig | None = None
) -> int:
    """Print the result and return the exit status. `run_config` is None if no node was run."""
    from separation.cli.run_result import finalise_trials
    from separation.trials.summary import summarise_trials

    trials = (
        summarise_trials(order.TASK, finalise_trials(run_config))["trials"] if run_config else []
    )
    stop_reason = run_config.get_stop_reason() if run_config else None
    if not state.complete:
        message, code = stop_reason or (trials[-1]["fault"] if trials else None, FaultCode.OTHER)
        remedy = order.describe_resume_command(state, path, recounted=options.in_tray is not None)
        stop_reason = Fault(
            " ".join(filter(None, [message, state.get_stop_reason(), remedy])), code
        )
    result: dict[str, Any] = summarise_orders([state]) | {
        "delivered": state.delivered,
        "uncertain": state.uncertain,
        "true_count": state.true_count,
        "tally": str(path),
        "folder": str(run_config.run_directory) if run_config else None,
        "trials": trials,
        "stopped": stop_reason.message if stop_reason else None,
    }
    output = json.dumps(result) if options.json else "\n".join(format_order_lines(state, result))
    print(output, flush=True)
    if stop_reason and stop_reason.code is FaultCode.INTERRUPTED:
        print_message(stop_reason.message)
    return get_exit_status(stop_reason)
