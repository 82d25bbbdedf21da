"""JSON messages that a run's nodes exchange, and the trial record that is stored beside a bag."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from separation.core.errors import ConfigError
from separation.core.files import write_atomically
from separation.core.migrations import check_version, migrate_trial_record
from separation.policies.runtime.controller import DONE, HOLD, RELEASE
from separation.trials.faults import UNFINISHED, FaultCode

RECORD_FILE = "trial.json"

State = Literal["preparing", "running", "releasing", "closing", "ended"]
Judge = Literal["simulator", "operator", "nobody"]
Source = Literal["simulation", "emulation", "hardware", "dry run"]
GROUND_TRUTH_LABEL = "uses ground truth"


class Trial(BaseModel):
    """State of one trial. Published on `trial/status` at every change, and saved as trial.json."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    version: Literal[1] = 1
    id: str
    """RUN_DIRECTORY/BAG_DIRECTORY, such as "20270104-091500-pellets/trial-0001"."""
    index: int
    task: str
    source: Source = "simulation"
    target: int | None = None
    condition: str | None = None
    protocol: str | None = None
    """The id of the experiment, if a protocol scheduled this trial."""
    seed: int | None = None
    """`seed` and `index` together determine the scene of a simulated trial."""
    policy: str
    policy_sha256: str
    uses_ground_truth: bool = False
    """Whether the policy reads simulator state, which no robot can measure."""
    lockstep: bool = False
    state: State = "preparing"
    phase: str | None = None
    waiting_for: str | None = None
    """Instruction that the operator or a carrier arm must confirm on `trial/continue`."""
    steps_done: int = 0
    start_ns: int | None = None
    success: bool | None = None
    judged_by: Judge = "nobody"
    metrics: dict[str, Any] = Field(default_factory=dict, alias="figures")
    """Measurements from the simulator or the operator, such as the pellet count."""
    earlier_labels: list[bool] = Field(default_factory=list)
    """Outcomes that the operator gave and later replaced."""
    estimates: dict[str, Any] = Field(default_factory=dict, alias="belief")
    """The policy's last estimates. They never determine `success`."""
    fault: str | None = None
    fault_code: FaultCode | None = None
    ticks: int = 0
    missed_ticks: int = 0
    latencies_ms: list[float] = Field(default_factory=list)

    @property
    def moving(self) -> bool:
        return self.state in ("running", "releasing")

    @property
    def over(self) -> bool:
        """Whether the robot has finished moving in this trial. The bag may still be open."""
        return self.state in ("closing", "ended")

    @property
    def run_id(self) -> str:
        return self.id.rpartition("/")[0]

    @property
    def directory_name(self) -> str:
        return self.id.rpartition("/")[2]

    def with_changes(self, **changes: Any) -> "Trial":
        return self.model_copy(update=changes)

    def with_fault(self, message: str, code: FaultCode = FaultCode.OTHER) -> "Trial":
        """Return a copy with this fault, unless it has one already.

        Without an outcome yet, the trial becomes a failure, except in a dry run, or on hardware
        from the hold phase on, where the operator can still label it.
        """
        awaits_label = self.source == "hardware" and self.phase in (HOLD, RELEASE, DONE)
        success = self.success if awaits_label or self.source == "dry run" else bool(self.success)
        fault = {} if self.fault else {"fault": message, "fault_code": code}
        return self.with_changes(success=success, **fault)


class NodeStatus(BaseModel):
    """Status message of the cell, policy, recorder or episode evaluator node."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    unmet_preconditions: tuple[str, ...] = Field(default=(), alias="blockers")
    """Messages that say why no trial can start, each with its remedy."""
    sim_time: bool = False
    trial: str | None = None
    """Id of the trial that the node is ready for."""
    state: State | None = None
    """State of `trial` in the last `trial/status` message that the node received."""
    fault: str | None = None
    """From the cell node: why the safety stop latched. From other nodes: their fault in `trial`."""
    fault_code: FaultCode = FaultCode.OTHER
    """Meaningful only while `fault` is set."""
    armed: bool = False
    """From the cell node: whether the actuators accept commands."""
    since_ns: int | None = None
    """From the cell node: readings stamped at or after this time belong to `trial`."""
    outcome: dict[str, Any] | None = None
    """From the episode evaluator: `success` and the task's metrics."""
    closed: bool = False
    """From the recorder: the bag of `trial` is on disk."""
    run_id: str | None = None
    sequence_number: int = 0
    """Increments with each message. With `run_id`, it distinguishes live from replayed ones."""
    published_ns: int = 0
    """Wall-clock time of publication, to detect a replay before the run id is known."""


class TickRecord(BaseModel):
    """The exact inputs and outputs of one tick of the controller."""

    trial: str
    index: int
    time_s: float
    release: bool
    steps_done: int
    stamps_ns: dict[str, int]
    inputs: dict[str, Any]
    phase: str
    waiting_for: str | None
    commands: dict[str, Any]
    estimates: dict[str, Any]
    command_ns: int
    latency_ms: float
    """Age of the newest reading at the time that the commands were published."""
    missed_ticks: int
    """Cumulative count for this trial."""


def format_trial_goal(trial: Any) -> str:
    """Format the target and condition that are not None, as ", target 2, condition 'dry'"."""
    fields = {"target": trial.target, "condition": trial.condition}
    return "".join(f", {name} {value!r}" for name, value in fields.items() if value is not None)


def save_trial(bag: Path, trial: Trial) -> None:
    write_atomically(bag / RECORD_FILE, f"{trial.model_dump_json()}\n".encode())


def load_trial(bag: Path) -> Trial:
    """Load the bag's trial.json. A trial whose state is not "ended" gets the `UNFINISHED` fault."""
    path = bag / RECORD_FILE
    try:
        data = json.loads(path.read_bytes())
        # Index "version" directly, so that a record without that key is rejected.
        check_version({"version": data["version"]}, str(path))
        trial = Trial.model_validate(migrate_trial_record(data))
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise ConfigError(f"{path} is missing or damaged. Give a trial's directory.") from None
    return trial if trial.state == "ended" else trial.with_fault(*UNFINISHED)
