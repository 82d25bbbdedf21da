"""Why a trial or a run ended early: a message for the user and a code for the program."""

from enum import StrEnum
from typing import NamedTuple


class FaultCode(StrEnum):
    """The causes that the program handles differently. Never branch on a fault's message."""

    DIVERGED = "diverged"
    UNFINISHED = "unfinished"
    INTERRUPTED = "interrupted"
    OTHER = "other"


class Fault(NamedTuple):
    message: str
    code: FaultCode = FaultCode.OTHER


DIVERGED = Fault("The simulation diverged.", FaultCode.DIVERGED)
UNFINISHED = Fault("The recording broke off before the trial ended.", FaultCode.UNFINISHED)
INTERRUPTED = Fault("The run was interrupted.", FaultCode.INTERRUPTED)
