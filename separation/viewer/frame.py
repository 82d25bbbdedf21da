"""One frame of the viewer: the task's scene and panel, the trial status and the safety state."""

from dataclasses import dataclass
from typing import NamedTuple

from separation.hardware.signals import is_finite
from separation.trials.record import NodeStatus, Trial, format_trial_goal
from separation.trials.summary import format_outcome
from separation.trials.topics import CELL, POLICY_ESTIMATES, STATUS_TOPICS, TRIAL_STATUS, TRUTH
from separation.viewer.canvas import Canvas
from separation.viewer.colours import ALARM, MUTED, OK, TEXT, WARNING, Colour
from separation.viewer.scene import UNKNOWN, EstimateRow, SceneRenderer, Shape, Snapshot

SAFETY_STATE = STATUS_TOPICS[CELL]
JSON_TOPICS = (TRIAL_STATUS, SAFETY_STATE, POLICY_ESTIMATES, TRUTH)
"""The JSON topics that are shown, whatever the task."""
HEADER_ROW = EstimateRow("", "Belief", "Truth")


class StatusLine(NamedTuple):
    label: str
    text: str
    colour: Colour = TEXT


@dataclass(frozen=True)
class Frame:
    lines: list[StatusLine]
    rows: list[EstimateRow]
    panel: Canvas
    shapes: list[Shape]


def compose_frame(renderer: SceneRenderer, snapshot: Snapshot) -> Frame:
    trial = Trial.model_validate(snapshot[TRIAL_STATUS]) if TRIAL_STATUS in snapshot else None
    estimates_ns = snapshot.get(POLICY_ESTIMATES, {}).get("stamp_ns", 0)
    if trial is None or trial.start_ns is None or estimates_ns < trial.start_ns:
        # Hide estimates that were published before this trial started.
        snapshot = {**snapshot, POLICY_ESTIMATES: {}}
    return Frame(
        lines=[_format_safety_line(snapshot), *_format_trial_lines(trial)],
        rows=renderer.create_estimate_rows(snapshot),
        panel=renderer.draw_panel(snapshot),
        shapes=[
            s
            for s in renderer.create_shapes(snapshot)
            if is_finite(s.position_m) and is_finite(s.axes)
        ],
    )


def _format_trial_lines(trial: Trial | None) -> list[StatusLine]:
    if trial is None:
        return [StatusLine("Trial", "None yet", MUTED)]
    phase = trial.phase if trial.moving and trial.phase else trial.state
    has_outcome = trial.success is not None or trial.fault or trial.state == "ended"
    colour = ALARM if trial.fault else {True: OK, False: ALARM, None: MUTED}[trial.success]
    return [
        StatusLine("Trial", f"{trial.directory_name}{format_trial_goal(trial)}"),
        StatusLine("Policy", f"{trial.policy} ({trial.source})"),
        StatusLine(
            "Phase", f"{phase}, waiting: {trial.waiting_for}" if trial.waiting_for else phase
        ),
        StatusLine("Outcome", format_outcome(trial) if has_outcome else UNKNOWN, colour),
    ]


def _format_safety_line(snapshot: Snapshot) -> StatusLine:
    if SAFETY_STATE not in snapshot:
        return StatusLine("Safety", "Unknown", MUTED)
    status = NodeStatus.model_validate(snapshot[SAFETY_STATE])
    if status.fault:
        return StatusLine("Safety", f"Latched. {status.fault}", ALARM)
    if status.armed:
        return StatusLine("Safety", "Armed", OK)
    return StatusLine("Safety", " ".join(("Disarmed.", *status.unmet_preconditions)), WARNING)
