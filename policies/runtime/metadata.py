"""Schema of the versioned JSON metadata in a policy file."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from separation.core.config import Config
from separation.hardware.signals import HAND_JOINTS, RATE_HZ, TRUTH_PREFIX, Array

METADATA_KEY = "separation"
FORMAT_VERSION = 1
STATE, NEXT_STATE, ACTION = "state", "next_state", "action"


class ActionScaling(Config):
    """Converts an action to SI units: offset + scale × clip(action)."""

    scale: tuple[float, ...]
    offset: tuple[float, ...]
    clip: tuple[float, float] = (-1.0, 1.0)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(self.scale) != len(self.offset) or self.clip[0] >= self.clip[1]:
            raise ValueError(
                "scale and offset must have equal lengths, and clip must be increasing"
            )
        return self

    def scale_action(self, action: Array) -> Array:
        clipped = np.clip(np.asarray(action, np.float64), *self.clip)
        return np.asarray(self.offset) + np.asarray(self.scale) * clipped


class Description(Config):
    """The metadata that training code supplies to the export."""

    task: str
    summary: str
    rate_hz: float = RATE_HZ
    joint_names: tuple[str, ...] = ()
    targets: tuple[int, ...] = ()
    """The supported target counts; empty if the task has no target."""
    action: ActionScaling
    state_layout: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """Shapes of the parts of the flat state, in order. A history has its oldest frame first."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Task-specific settings for the controller."""
    recipe: dict[str, Any]
    seed: int


class Reference(Config):
    """One flattened input and its expected output, which are verified when the file is loaded."""

    inputs: dict[str, list[float]]
    outputs: dict[str, list[float]]


class Metadata(Description):
    version: Literal[1]
    commit: str
    inputs: dict[str, tuple[int, ...]]
    """Shapes without the batch axis. The state is not listed."""
    ranges: dict[str, tuple[list[float], list[float]]]
    """For each input, the minimum and the maximum of each element in training."""
    reference: Reference

    @model_validator(mode="after")
    def _check_action_sizes(self) -> Self:
        sizes = {len(self.action.scale), len(self.reference.outputs.get(ACTION, ()))}
        if len(sizes | ({len(self.joint_names)} if HAND_JOINTS in self.inputs else set())) > 1:
            raise ValueError("the action, its scaling and joint_names differ in length")
        return self

    @property
    def needs_truth(self) -> bool:
        return any(name.startswith(TRUTH_PREFIX) for name in self.inputs)
