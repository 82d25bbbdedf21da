"""The protocol file: conditions and repeat counts, with a reproducible shuffle."""

import hashlib
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from separation.core.config import Config
from separation.trials.run_config import TrialSpec

MAX_REPEATS, MAX_CONDITIONS = 1000, 100


def _validate_name(name: object) -> object:
    if isinstance(name, str) or type(name) is int:
        return str(name)
    raise ValueError(f"YAML has read this name as {name!r}, so put it in quotes")


class Condition(Config):
    name: Annotated[str, BeforeValidator(_validate_name)] = Field(min_length=1, max_length=200)
    """Shown to the operator before each trial, and stored with it."""
    target: int | None = None
    repeats: int = Field(ge=1, le=MAX_REPEATS)


class Protocol(Config):
    version: Literal[1]
    conditions: tuple[Condition, ...] = Field(min_length=1, max_length=MAX_CONDITIONS)
    shuffle: bool = True
    seed: int = 0

    def build_schedule(self) -> list[TrialSpec]:
        repetitions = list(enumerate(c for c in self.conditions for _ in range(c.repeats)))
        if self.shuffle:
            # Sort by hash: a library's shuffle may change between its releases.
            repetitions.sort(key=lambda repetition: _compute_digest(f"{self.seed} {repetition[0]}"))
        return [
            TrialSpec(index=i, target=c.target, condition=c.name)
            for i, (_, c) in enumerate(repetitions)
        ]


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
