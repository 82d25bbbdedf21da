"""The operator's console: each input line becomes one service call."""

import os
import select
import signal
import sys
from collections import deque
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from separation.core.errors import RequestRejectedError, SeparationError
from separation.dispense.state_machine import BOX, TRAY, OrderStatus
from separation.policies.runtime.controller import HOLD
from separation.ros.node import BaseNode
from separation.ros.services import ServiceCall, ServiceClient, ServiceTimeoutError
from separation.ros.session import open_standalone_node
from separation.trials import topics
from separation.trials.message_filter import MIN_QUEUE_DEPTH, MessageFilter, find_live_run_id
from separation.trials.record import NodeStatus, Trial, format_trial_goal
from separation.trials.scheduler import NextTrial
from separation.trials.summary import format_outcome

HELP = """\
  arm          enable commands to the robot
  start [N]    start the next trial, with N as its target
  go           confirm the step that the trial waits for
  yes, no      the true outcome, during the hold; `later` leaves it to `separation label`
  box, tray    in an order: the hand is now over that container, and may open
  quit         stop the robot and exit
Enter alone, or anything else, STOPS the robot and keeps its grip."""
CALLS: dict[str, tuple[str, dict[str, bool | str]]] = {
    "arm": (topics.SAFETY_REARM, {}),
    "start": (topics.START_TRIAL, {}),
    "go": (topics.CONTINUE_TRIAL, {}),
    "yes": (topics.JUDGE_TRIAL, {"success": True}),
    "no": (topics.JUDGE_TRIAL, {"success": False}),
    "later": (topics.JUDGE_TRIAL, {}),
    **{name: (topics.ORDER_ARRIVED, {"place": name}) for name in (BOX, TRAY)},
}
_CELL_STATUS = topics.STATUS_TOPICS[topics.CELL]
SERVICE_NAMES = {topics.SAFETY_STOP, *(name for name, _ in CALLS.values())}
ABBREVIATIONS = {"y": "yes", "n": "no", "q": "quit"}


class Console:
    """Sends queued service calls in order. A stop is sent at once, and clears the queue."""

    def __init__(self, node: BaseNode, client: ServiceClient) -> None:
        self.quit_requested = False
        self._client = client
        self._queued_calls: deque[ServiceCall] = deque()
        self._printed_status: dict[str, str] = {}
        self._armed = False
        self._node = node
        self._run_id: str | None = None
        self._trial_subscription: Any = None
        self._cell_subscription = node.create_topic_subscription(
            _CELL_STATUS, self._filter_cell_status, MIN_QUEUE_DEPTH
        )
        node.subscribe_record(topics.NEXT_TRIAL, NextTrial, self._on_next_trial)
        node.subscribe_record(topics.ORDER_STATUS, OrderStatus, self._on_order_status)

    def handle_line(self, line: str) -> None:
        word, *values = line.lower().split() or [""]
        word = ABBREVIATIONS.get(word, word)
        if word == "start" and len(values) == 1 and values[0].isdecimal() and len(values[0]) < 9:
            self._queued_calls.append(
                self._client.begin_call(topics.START_TRIAL, target=int(values[0]))
            )
        elif word in CALLS and not values:
            # Assume armed at once, because the next input line can precede the status message.
            self._armed |= word == "arm"
            self._queued_calls.append(self._client.begin_call(CALLS[word][0], **CALLS[word][1]))
        elif word == "quit":
            self.quit_requested = True
        else:
            self._stop_robot()  # Also stop on unrecognised input, which may be a mistyped stop.
            if word not in ("", "stop"):
                print(HELP)

    def poll_state(self) -> None:
        """Detect the end of the run, and print the response to the oldest queued call."""
        if "robot" in self._printed_status and not self._cell_subscription.get_publisher_count():
            self._armed = False
            self._print_status("robot", "The run is gone.")
            self._printed_status.pop("order", None)
        if not self._queued_calls:
            return
        try:
            if (response := self._queued_calls[0].poll_response()) is None:
                return
        except ServiceTimeoutError as error:
            print(f"{error} It could still be carried out, so the robot is being stopped.")
            self._stop_robot()
            return
        except RequestRejectedError as error:
            response = f"Refused: {error}"
        self._queued_calls.popleft()
        print(response)

    def stop_if_armed(self) -> None:
        """Stop the robot if it is armed, so that it does not run without an operator."""
        if self._armed:
            self._stop_robot()

    def _stop_robot(self) -> None:
        self._queued_calls.clear()
        try:
            response = self._client.call_service(topics.SAFETY_STOP)
        except SeparationError as error:
            response = f"NOT STOPPED. {error} If the robot moves, use the emergency stop."
        print(response)

    def _filter_cell_status(self, message: Any, times: dict[str, Any]) -> None:
        """Accept status only from a live run, so that `ros2 bag play` output is ignored."""
        try:
            status = NodeStatus.model_validate_json(message.data)
        except ValueError:
            return
        if (run_id := find_live_run_id(status, times["source_timestamp"])) is None:
            return
        if run_id != self._run_id:
            self._run_id, self._filter = run_id, MessageFilter(run_id)
            if self._trial_subscription:
                self._node.destroy_subscription(self._trial_subscription)
            # The topic is transient-local, so a late subscriber still gets the last message.
            self._trial_subscription = self._node.create_topic_subscription(
                topics.TRIAL_STATUS, self._filter_trial_status, MIN_QUEUE_DEPTH
            )
        if self._filter.accept_message(_CELL_STATUS, message):
            self._on_cell_status(status)

    def _filter_trial_status(self, message: Any) -> None:
        if self._filter.accept_message(topics.TRIAL_STATUS, message):
            with suppress(ValidationError):
                self._on_trial_status(Trial.model_validate_json(message.data))

    def _on_cell_status(self, status: NodeStatus) -> None:
        self._armed = status.armed
        state = "ARMED" if status.armed else f"Disarmed. {status.fault or ''}"
        self._print_status(
            "robot",
            " ".join([state, *(p for p in status.unmet_preconditions if p != status.fault)]),
        )

    def _on_trial_status(self, trial: Trial) -> None:
        if trial.state == "ended":
            text = format_outcome(trial)
        elif trial.waiting_for:
            suffix = " and stay over the box" * ("order" in self._printed_status)
            text = f"{trial.waiting_for}{suffix}, then type go."
        elif (
            trial.state == "running" and trial.phase == HOLD and "order" not in self._printed_status
        ):
            judged = trial.source in ("simulation", "emulation")
            prompt = "" if judged else " Success? Type yes, no or later."
            text = f"holding{format_trial_goal(trial)}.{prompt}"
        else:
            text = trial.phase or trial.state
        self._print_status("trial", f"{trial.directory_name}: {text}")

    def _on_next_trial(self, next_trial: NextTrial) -> None:
        self._print_status("run", f"{next_trial.policy}, on {next_trial.source}")
        if next_trial.left != 0:
            remaining = f" ({next_trial.left} to go)" if next_trial.left else ""
            self._print_status(
                "next", f"number {next_trial.index + 1}{format_trial_goal(next_trial)}{remaining}"
            )

    def _on_order_status(self, order: OrderStatus) -> None:
        goal = order.move_to
        move = f" Move the hand over the {goal}, then type {goal}." if goal else ""
        self._print_status("order", f"{order.delivered} of {order.ordered} delivered.{move}")

    def _print_status(self, label: str, text: str) -> None:
        if self._printed_status.get(label) != text:
            self._printed_status[label] = text
            print(f"[{label}] {text}")


def run_console(namespace: str) -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.default_int_handler)
    with open_standalone_node("operator", namespace) as (node, executor):
        console = Console(node, ServiceClient(node, SERVICE_NAMES, executor))
        partial_line = b""
        print(f"{HELP}\nListening for a run in the namespace {namespace}.")
        try:
            while not console.quit_requested:
                executor.spin_once(0.01)
                console.poll_state()
                if not select.select([sys.stdin], [], [], 0)[0]:
                    continue
                # Read unbuffered, because select() cannot see lines left in a Python buffer.
                if not (chunk := os.read(sys.stdin.fileno(), 4096)):
                    return
                *lines, partial_line = (partial_line + chunk).split(b"\n")
                for line in lines:
                    console.handle_line(line.decode(errors="replace"))
        finally:
            with suppress(OSError):  # Printing to a closed terminal fails after the stop.
                console.stop_if_armed()
