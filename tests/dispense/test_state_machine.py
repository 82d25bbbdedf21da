"""Where the hand may open during an order, and what order.json contains at that time."""

import pytest

from separation.core.errors import RequestRejectedError, StorageError
from separation.dispense.order_state import OrderState
from separation.dispense.state_machine import OrderStateMachine
from separation.trials.record import NodeStatus
from tests.dispense.orders import create_order_state
from tests.hardware.stubs import Clock
from tests.trials.test_state_machine import NODE_NAMES, TRIAL, create_tick

ARMED, STOPPED = NodeStatus(armed=True, trial=TRIAL.id), NodeStatus(fault="Stopped.")


@pytest.fixture
def path(tmp_path):
    create_order_state(2, 1, source="hardware").save(tmp_path / "order.json")
    return tmp_path / "order.json"


@pytest.fixture
def order(path):
    machine = OrderStateMachine(
        {node_name: node_name for node_name in NODE_NAMES}, False, Clock(), path
    )
    for node_name in NODE_NAMES:
        machine.on_status(node_name, ARMED)
    return machine


def run_until_hold(order, verdict):
    order.confirm_arrival("box")
    order.start(TRIAL.with_changes(source="hardware"))
    order.update()
    order.on_tick(create_tick("hold", estimates={"verdict": verdict}))


def close_bag(order):
    order.on_status("recorder", ARMED.model_copy(update={"closed": True}))
    assert order.idle


def assert_waiting_for_box(order):
    assert order.move_to == "box"
    with pytest.raises(RequestRejectedError, match="over the box first"):
        order.start(TRIAL)


def test_accepted_grasp_releases_over_tray_and_next_starts_over_box(order, path):
    assert_waiting_for_box(order)
    run_until_hold(order, "done")
    assert OrderState.read(path).uncertain == 2
    order.set_outcome(True, "operator", {})
    with pytest.raises(RequestRejectedError, match="over the tray"):
        order.confirm_arrival("box")
    assert (order.trial.state, order.move_to) == ("running", "tray")
    order.confirm_arrival("tray")
    assert (order.trial.state, OrderState.read(path).delivered) == ("releasing", 0)
    order.on_tick(create_tick("done"))
    assert OrderState.read(path).format_progress() == "2 of 3 delivered"
    close_bag(order)
    assert_waiting_for_box(order)


@pytest.mark.parametrize("verdict", ["unsure", "wrong"])
def test_rejected_grasp_releases_over_box_without_move(order, path, verdict):
    run_until_hold(order, verdict)
    assert (order.trial.state, order.station, order.move_to) == ("releasing", "box", None)
    order.on_tick(create_tick("done"))
    assert OrderState.read(path).format_progress() == "0 of 3 delivered"


@pytest.mark.parametrize("arrived", [False, True])
def test_fault_during_delivery_marks_it_uncertain_and_ends_order(order, path, arrived):
    run_until_hold(order, "done")
    if arrived:
        order.confirm_arrival("tray")
        order.on_tick(create_tick("release"))
    order.on_status("cell", STOPPED)
    close_bag(order)
    order.on_status("cell", ARMED)
    assert OrderState.read(path).format_progress() == "0 of 3 delivered, and 2 more uncertain"
    assert order.move_to is order.order_state.get_next_target_count() is None


def test_safety_stop_requires_new_position_confirmation(order, path):
    run_until_hold(order, "wrong")
    order.on_status("cell", STOPPED)
    close_bag(order)
    with pytest.raises(RequestRejectedError, match="not waiting for a move"):
        order.confirm_arrival("box")
    order.on_status("cell", ARMED)
    assert_waiting_for_box(order)
    assert OrderState.read(path).uncertain == 0


def test_delivery_with_unwritable_order_file_does_not_begin(order, path):
    order.confirm_arrival("box")
    order.start(TRIAL.with_changes(source="hardware"))
    order.update()
    path.unlink()
    path.mkdir()
    with pytest.raises(StorageError, match=r"Cannot write .*order\.json"):
        order.on_tick(create_tick("hold", estimates={"verdict": "done"}))
    assert (order.trial.state, order.move_to) == ("running", None)


def test_abort_before_disarm_status_starts_no_new_trial(order):
    run_until_hold(order, "wrong")
    order.abort_trial("Stopped by trial/stop.")
    close_bag(order)
    assert order.armed
    assert_waiting_for_box(order)


def test_node_recovery_requires_new_position_confirmation(order):
    order.confirm_arrival("box")
    order.on_status(
        "recorder", NodeStatus(unmet_preconditions=("The recorder has heard nothing.",))
    )
    assert order.move_to is None
    with pytest.raises(RequestRejectedError, match="heard nothing"):
        order.confirm_arrival("box")
    order.on_status("recorder", NodeStatus())
    assert_waiting_for_box(order)
