"""`RunConfig` (run.json): validated and saved before any node starts, and read by every node."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from separation.core.config import Config, Range
from separation.core.errors import StorageError
from separation.core.files import write_new
from separation.hardware.robot_config import RobotConfig
from separation.trials.faults import Fault, FaultCode
from separation.trials.record import Source
from separation.trials.stop_channel import peek_stop_reason, send_stop_reason
from separation.trials.topics import CELL, EVALUATOR, POLICY, RECORDER

RUN_CONFIG_FILE, POLICY_FILE, ROBOT_FILE = "run.json", "policy.onnx", "robot.yaml"
CALIBRATION_DIRECTORY, STOP_FILE = "calibration", "stopped.txt"


class TrialSpec(Config):
    """One trial of the schedule."""

    index: int
    target: int | None = None
    condition: str | None = None


class DriverReplacement(Config):
    configured: str
    actual: str


class RunConfig(Config):
    version: Literal[1] = 1
    run_directory: Path = Field(alias="folder")
    source: Source
    robot: RobotConfig
    robot_directory: Path = Field(alias="robot_folder")
    """Base directory for the relative paths in the robot file."""
    emulate: bool = False
    replaced_drivers: dict[str, DriverReplacement] = Field(default_factory=dict)
    """By device, each configured driver that has no emulator. `robot` has the replacement."""
    plant: str | None = None
    """Name of the fault injected into the emulators, to test that `separation report` detects it.
    """
    profile: str | None = None
    """The value of `--profile`, if it sets any range."""
    profile_ranges: dict[str, Range] = Field(default_factory=dict)
    """The randomisation ranges that `--profile` sets in the simulated world."""
    policy: str
    policy_sha256: str
    uses_ground_truth: bool = False
    targets: tuple[int | None, ...]
    """Unscheduled trials cycle through these targets, unless `trial/start` gives one."""
    allowed_targets: tuple[int, ...]
    schedule: tuple[TrialSpec, ...]
    """The run ends after these trials. If empty, the run continues until it is interrupted."""
    protocol: str | None = None
    order: Path | None = None
    """Path of order.json, relative to `run_directory`. If set, the order schedules the trials."""
    seed: int
    lockstep: bool = False
    view: bool = False
    namespace: str
    network: bool = False
    """Whether ROS traffic may leave this machine."""
    parent_pid: int
    """The process that started the run. The nodes stop when it exits."""

    @classmethod
    def from_directory(cls, run_directory: Path) -> Self:
        return cls.model_validate_json((run_directory / RUN_CONFIG_FILE).read_bytes())

    @property
    def run_id(self) -> str:
        """The prefix of every trial id of this run."""
        return self.run_directory.name

    @property
    def attended(self) -> bool:
        """Whether an operator arms the robot, starts the trials and labels their outcomes."""
        return self.source == "hardware"

    @property
    def has_end(self) -> bool:
        return bool(self.schedule or self.order)

    @property
    def order_path(self) -> Path | None:
        return self.order and self.run_directory / self.order

    @property
    def simulated(self) -> bool:
        return self.source == "simulation" or self.emulate

    @property
    def status_node_names(self) -> list[str]:
        return [CELL, POLICY, RECORDER] + [EVALUATOR] * self.simulated

    @property
    def emulated_robot_file(self) -> Path:
        """The robot file that the emulator node writes once its devices accept connections."""
        return self.run_directory / CALIBRATION_DIRECTORY / "emulated.yaml"

    def list_attachment_paths(self) -> list[Path]:
        """Return the files that are attached to every bag: the robot file and calibrations."""
        calibrations = sorted((self.run_directory / CALIBRATION_DIRECTORY).iterdir())
        return [self.run_directory / ROBOT_FILE, *(path for path in calibrations if path.is_file())]

    def resolve_topic(self, topic: str) -> str:
        return topic if topic.startswith("/") else f"{self.namespace.rstrip('/')}/{topic}"

    def record_stop_reason(self, message: str, code: FaultCode = FaultCode.OTHER) -> None:
        """Send the reason for an early stop, and try to save it. The first reason is kept."""
        send_stop_reason(self.run_directory, self.parent_pid, Fault(message, code))
        with suppress(StorageError):
            write_new(self.run_directory / STOP_FILE, f"{message}\n".encode(errors="replace"))

    def get_stop_reason(self) -> Fault | None:
        """Return the first recorded stop reason, or None.

        Only the process that started the run gets the fault code. Other processes read the message
        from `STOP_FILE`.
        """
        if reason := peek_stop_reason(self.run_directory):
            return reason
        with suppress(OSError):
            return Fault((self.run_directory / STOP_FILE).read_text(encoding="utf-8").strip())
        return None
