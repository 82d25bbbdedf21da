"""Metrics of one or more orders, and their text formats."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from separation.core.statistics import format_score, summarise_successes
from separation.dispense.order_state import OrderState


def summarise_orders(orders: Sequence[OrderState]) -> dict[str, Any]:
    """Return the orders' metrics. An unfinished order is inexact.

    Orders on hardware or with a recount have no ground truth, and are not scored.
    """
    first = orders[0]
    errors = [o.true_count - o.ordered for o in orders if o.complete and o.true_count is not None]
    simulated = [o for o in orders if o.source != "hardware" and not o.recounts]
    exact = [o.complete and o.true_count == o.ordered for o in simulated]
    scored = summarise_successes(exact)
    return {
        "orders": len(orders),
        "exact_rate": scored["success_rate"],
        "interval_95": scored["interval_95"],
        "ordered": first.ordered,
        "verify": first.verify,
        "mean_grasps": fmean(len(order.grasps) for order in orders),
        "mean_seconds": fmean(sum(g.seconds for g in order.grasps) for order in orders),
        "too_few": sum(error < 0 for error in errors),
        "too_many": sum(error > 0 for error in errors),
        "unfinished": sum(not order.complete for order in orders),
    }


def format_orders_table(result: dict[str, Any]) -> list[list[str]]:
    exact = format_score(result | {"success_rate": result["exact_rate"]})
    columns = {
        "Orders": result["orders"],
        "Parts each": result["ordered"],
        "Exact (95 % interval)": exact,
        "Too few": result["too_few"],
        "Too many": result["too_many"],
        "Unfinished": result["unfinished"],
        "Grasps each": f"{result['mean_grasps']:.1f}",
        "Seconds each": f"{result['mean_seconds']:.1f}",
    }
    return [list(columns), [str(value) for value in columns.values()]]


def format_order_lines(order: OrderState, result: dict[str, Any]) -> list[str]:
    lines = [
        f"Order    {order.format_progress()}",
        f"Grasps   {len(order.grasps)}, in {result['mean_seconds']:.1f} s",
    ]
    if order.true_count is not None:
        lines.append(f"Truth    {order.true_count} in the simulated tray")
    return [*lines, f"File     {result['tally']}"]
