"""`OrderState` (order.json): the remaining batches, every grasp so far, and the tray's count."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from separation.core.config import Config
from separation.core.errors import ConfigError
from separation.core.files import write_atomically
from separation.dispense.batches import Batch
from separation.policies.pellets.verdict import DONE
from separation.trials.record import Source

ORDER_FILE = "order.json"
MAX_FILE_BYTES = 32 * 2**20


class Grasp(Config):
    model_config = ConfigDict(frozen=False)

    target: PositiveInt
    trial: str | None = None
    verdict: str | None = None
    """The policy's verdict, or None if a fault ended the trial before the hold phase."""
    status: Literal["returned", "uncertain", "delivered"] = Field(default="returned", alias="fate")
    """The parts' location: "uncertain" from acceptance until the hand has opened over the tray."""
    seconds: float = 0.0
    true_count: NonNegativeInt | None = None
    """Simulator ground truth. Used only to evaluate the order."""


class Recount(Config):
    after_grasps: NonNegativeInt
    in_tray: NonNegativeInt


class OrderState(Config):
    """Progress of one order.

    Each grasp calls `begin_grasp`, `accept_verdict` and `end_grasp`. With a robot, call `save`
    after each of them, so that the order can be resumed after a crash.
    """

    model_config = ConfigDict(frozen=False)

    version: Literal[1]
    ordered: PositiveInt
    verify: bool
    source: Source
    policy_sha256: str
    seed: int
    to_deliver: list[Batch] = Field(default_factory=list)
    rejection_count: NonNegativeInt = Field(default=0, alias="misses")
    """Number of consecutive grasps that were returned to the box."""
    grasps: list[Grasp] = Field(default_factory=list)
    recounts: list[Recount] = Field(default_factory=list)

    @property
    def delivered(self) -> int:
        """Parts in the tray: the last recount plus later deliveries, excluding uncertain ones."""
        return self._last_recount.in_tray + sum(
            grasp.target for grasp in self._list_grasps_since_recount("delivered")
        )

    @property
    def uncertain(self) -> int:
        return sum(grasp.target for grasp in self._list_grasps_since_recount("uncertain"))

    @property
    def complete(self) -> bool:
        return self.delivered == self.ordered and not self.uncertain

    @property
    def true_count(self) -> int | None:
        """Ground-truth count in the tray, or None unless the simulator counted every part in it."""
        counts = [grasp.true_count for grasp in self._list_grasps_since_recount("delivered")]
        if self.source == "hardware" or self.recounts or self.uncertain or None in counts:
            return None
        return sum(filter(None, counts))

    def get_next_target_count(self) -> int | None:
        """Return the next batch's count, or None if the order is complete or has to stop."""
        return self.to_deliver[0].count if self.to_deliver and not self.get_stop_reason() else None

    def get_stop_reason(self) -> str | None:
        """Return why the order needs an operator, or None. Valid only between grasps."""
        if self.uncertain:
            return f"A delivery of {self.uncertain} was cut off, and may or may not be in the tray."
        if self.to_deliver and self.rejection_count >= self.to_deliver[0].max_rejection_count:
            return (
                f"The box seems empty: the policy called none of the last {self.rejection_count} "
                "grasps done. Refill it, or if it is full, run `separation doctor`."
            )
        return None

    def begin_grasp(self, trial: str | None = None) -> None:
        self.grasps.append(Grasp(target=self.to_deliver[0].count, trial=trial))

    def accept_verdict(self, verdict: str) -> bool:
        """Record the policy's verdict, and return whether the grasp goes to the tray."""
        grasp = self.grasps[-1]
        grasp.verdict = verdict
        accepted = verdict == DONE or not self.verify
        grasp.status = "uncertain" if accepted else "returned"
        self.rejection_count = 0 if accepted else self.rejection_count + 1
        return accepted

    def end_grasp(self, opened: bool, seconds: float, true_count: int | None) -> None:
        grasp = self.grasps[-1]
        grasp.seconds, grasp.true_count = round(seconds, 3), true_count
        if opened and grasp.status == "uncertain":
            grasp.status = "delivered"
            del self.to_deliver[0]

    def record_recount(self, in_tray: int, after_grasps: int | None = None) -> None:
        """Replace the delivered count with the operator's count of the tray.

        A count that was already given before a later delivery may come from a repeated command
        line, and would deliver those parts again. It needs the current `after_grasps`.
        """
        if not 0 <= in_tray <= self.ordered:
            raise ConfigError(
                f"--in-tray is {in_tray}, for an order of {self.ordered}. Take out any that are "
                f"too many, and give a number from 0 to {self.ordered}."
            )
        may_be_outdated = any(
            grasp.status != "returned"
            for recount in self.recounts
            if recount.in_tray == in_tray
            for grasp in self.grasps[recount.after_grasps :]
        )
        if may_be_outdated and after_grasps != len(self.grasps):
            raise ConfigError(
                f"--in-tray {in_tray} was already given before a later delivery; the order now has "
                f"{self.format_progress()}. Omit --in-tray, or count the tray again. If it still "
                f"holds {in_tray}, add --after-grasps {len(self.grasps)}."
            )
        self.recounts.append(Recount(after_grasps=len(self.grasps), in_tray=in_tray))

    def format_progress(self) -> str:
        uncertain_text = f", and {self.uncertain} more uncertain" if self.uncertain else ""
        return f"{self.delivered} of {self.ordered} delivered{uncertain_text}"

    def save(self, path: Path) -> None:
        """Write the file atomically, and sync it to disk before returning."""
        write_atomically(path, f"{self.model_dump_json(indent=1)}\n".encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                data = json.loads(file.read(MAX_FILE_BYTES))
        except OSError as error:
            raise ConfigError(
                f"Cannot read the order file {path}: {error.strerror}. Give an order's directory."
            ) from None
        except (ValueError, RecursionError):
            raise ConfigError(
                f"The order file {path} is damaged. Count the tray, and order the remainder."
            ) from None
        return cls.parse(data, f"The order file {path}")

    @property
    def _last_recount(self) -> Recount:
        return self.recounts[-1] if self.recounts else Recount(after_grasps=0, in_tray=0)

    def _list_grasps_since_recount(self, status: str) -> list[Grasp]:
        return [
            grasp
            for grasp in self.grasps[self._last_recount.after_grasps :]
            if grasp.status == status
        ]
