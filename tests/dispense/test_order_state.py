import pytest

from separation.core.errors import ConfigError
from separation.dispense.order_state import OrderState
from separation.dispense.result import summarise_orders
from tests.dispense.orders import create_order_state


def record_grasp(order, verdict, true_count, opened=True):
    order.begin_grasp()
    order.accept_verdict(verdict)
    order.end_grasp(opened, 7.0, true_count)
    return order


def test_delivery_follows_verdict_and_score_follows_ground_truth():
    order = record_grasp(record_grasp(create_order_state(2, 1), "unsure", 2), "done", 3)
    assert (order.delivered, order.true_count, order.get_next_target_count()) == (2, 3, 1)
    result = summarise_orders([record_grasp(order, "done", 1)])
    assert order.complete
    assert (result["exact_rate"], result["too_many"], result["mean_seconds"]) == (0, 1, 21)


def test_accept_verdict_without_verification_delivers_every_grasp():
    assert record_grasp(create_order_state(2, verify=False), "wrong", 0).complete


def test_interrupted_delivery_stops_order_until_recount():
    order = record_grasp(
        record_grasp(create_order_state(3, 3, 1), "done", 3), "done", 3, opened=False
    )
    assert (order.delivered, order.uncertain, order.true_count) == (3, 3, None)
    assert order.get_next_target_count() is None
    order.record_recount(5)
    assert (order.delivered, order.uncertain, order.grasps[1].status) == (5, 0, "uncertain")
    for invalid_count in (-1, 8):
        with pytest.raises(ConfigError, match="from 0 to 7"):
            order.record_recount(invalid_count)


def test_recount_is_not_reported_as_ground_truth():
    order = create_order_state(1, 1)
    order.record_recount(1)
    result = summarise_orders([record_grasp(order, "done", 1)])
    assert (order.complete, order.true_count, result["exact_rate"]) == (True, None, None)


@pytest.mark.parametrize("opened", [True, False])
def test_repeated_recount_after_delivery_needs_current_grasp_count(opened):
    order = create_order_state(1, 1, 1)
    order.record_recount(1)
    record_grasp(order, "wrong", 0).record_recount(1)
    record_grasp(order, "done", 1, opened)
    for outdated_grasp_count in (None, 1):
        with pytest.raises(ConfigError, match="add --after-grasps 2"):
            order.record_recount(1, outdated_grasp_count)
    order.record_recount(1, 2)
    assert (order.delivered, order.uncertain) == (1, 0)


def test_stop_reason_requires_consecutive_rejections():
    order = create_order_state(1, 1)
    for verdict in ("wrong", "wrong", "done", "wrong", "unsure"):
        assert record_grasp(order, verdict, 1).get_next_target_count() == 1
    assert "box seems empty" in record_grasp(order, "wrong", 0).get_stop_reason()
    assert order.get_next_target_count() is None
    result = summarise_orders([order])
    assert (result["exact_rate"], result["unfinished"]) == (0, 1)


def test_summarise_orders_hardware_is_unscored_and_divergence_is_inexact():
    on_hardware = record_grasp(create_order_state(1, source="hardware"), "done", None)
    assert summarise_orders([on_hardware])["exact_rate"] is None
    assert summarise_orders([record_grasp(create_order_state(1), "done", None)])["exact_rate"] == 0


def test_read_round_trips_and_rejects_invalid_files(tmp_path):
    (order := record_grasp(create_order_state(2, 1), "done", 2)).save(
        path := tmp_path / "order.json"
    )
    assert OrderState.read(path) == order
    text = path.read_text()
    for content, cause in {
        text[:50]: "damaged",
        text.replace('"version": 1', '"version": 2'): "later release",
        text.replace('"delivered"', '"maybe"'): "grasps.0.fate",
    }.items():
        path.write_text(content)
        with pytest.raises(ConfigError, match=cause):
            OrderState.read(path)
