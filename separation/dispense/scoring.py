"""Evaluation of many orders in the vectorised simulator, without ROS."""

import math
from collections import defaultdict, deque

from tqdm import tqdm

from separation.dispense.episodes import simulate_grasps
from separation.dispense.order_state import OrderState
from separation.policies.runtime.policy_file import Policy

MIN_SIMULATED_GRASPS, MAX_SIMULATED_GRASPS = 8, 500


class GraspPool:
    """Outcomes of evaluation grasps, simulated ahead in parallel. Each is used only once."""

    def __init__(self, policy: Policy, seed: int) -> None:
        self._policy, self._seed, self._used_count = policy, seed, 0
        self._queues: dict[int, deque[tuple[str, float, int]]] = defaultdict(deque)

    def take_grasp(self, target: int, expected_demand: float) -> tuple[str, float, int | None]:
        """Return the next grasp's verdict, duration in s, and true count (None if it diverged).

        `expected_demand` estimates how many grasps of `target` are still needed, and so how many to
        simulate at once.
        """
        queue = self._queues[target]
        if not queue:
            size = min(max(math.ceil(expected_demand), MIN_SIMULATED_GRASPS), MAX_SIMULATED_GRASPS)
            indices, self._used_count = (
                range(self._used_count, self._used_count + size),
                self._used_count + size,
            )
            outcomes = simulate_grasps(self._policy, target, "evaluation", self._seed, indices)
            columns = (
                outcomes.verdicts.tolist(),
                outcomes.durations_s.tolist(),
                outcomes.held_counts.tolist(),
            )
            queue.extend(zip(*columns, strict=True))
        verdict, seconds, held_count = queue.popleft()
        return verdict, seconds, None if held_count < 0 else held_count


def fill_orders(policy: Policy, initial_state: OrderState, order_count: int) -> list[OrderState]:
    pool, results = GraspPool(policy, initial_state.seed), []
    for remaining_count in tqdm(range(order_count)[::-1], desc="orders", leave=False, disable=None):
        order = initial_state.model_copy(
            update={"to_deliver": list(initial_state.to_deliver), "grasps": []}
        )
        while target := order.get_next_target_count():
            expected_demand = _estimate_grasp_count(
                order, target
            ) + remaining_count * _estimate_grasp_count(initial_state, target)
            verdict, seconds, true_count = pool.take_grasp(target, expected_demand)
            order.begin_grasp()
            order.accept_verdict(verdict)
            order.end_grasp(True, seconds, true_count)
        results.append(order)
    return results


def _estimate_grasp_count(order: OrderState, target: int) -> float:
    return sum(batch.mean_grasp_count for batch in order.to_deliver if batch.count == target)
