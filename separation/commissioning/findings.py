"""The result type of the `separation doctor` checks."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    status: Status
    """"problem" means that a trial would be refused, be stopped or give wrong results."""
    subject: str
    """What was checked: a section of the robot file, "tool" or "policy"."""
    message: str
    """One line. For a warning or problem, it names the cause and the remedy."""
