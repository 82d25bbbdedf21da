"""Base classes and field types of the training configs. Imports no torch."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, get_type_hints

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, create_model

from separation.core.config import Config
from separation.core.errors import ConfigError

MAX_WIDTH = 4096


def _check_file_name(name: str) -> str:
    if name in ("", "..") or Path(name).name != name:
        raise ValueError(f"give a file name instead of {name!r}, and the directory as --out")
    return name


def _check_range_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"the lower bound {bounds[0]} exceeds the upper bound {bounds[1]}")
    return bounds


FileName = Annotated[str, AfterValidator(_check_file_name)]
OrderedRange = Annotated[tuple[float, float], AfterValidator(_check_range_order)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveFraction = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class ValidatedConfig:
    """A dataclass whose fields pydantic validates against their annotations.

    Construction and `dataclasses.replace` raise `ConfigError` for an invalid value.
    """

    option_prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        model = _create_validation_model(type(self))  # type: ignore[arg-type]
        values = {self.option_prefix + name: getattr(self, name) for name in model.model_fields}
        model.parse(values, "The recipe")


@cache
def _create_validation_model(config_class: Any) -> type[Config]:
    """Return a pydantic model of the fields. Nested dataclasses validate themselves."""
    hints = get_type_hints(config_class, include_extras=True)
    definitions: dict[str, Any] = {
        field.name: (hints[field.name], Field(alias=config_class.option_prefix + field.name))
        for field in fields(config_class)
        if not is_dataclass(hints[field.name])
    }
    return create_model(config_class.__name__, __base__=Config, **definitions)


@dataclass(frozen=True, kw_only=True)
class AlgorithmConfig(ValidatedConfig):
    """Settings of an algorithm that trains on batches of complete episodes."""

    steps: NonNegativeInt
    """Total environment steps; 0 skips the stage."""
    episodes: PositiveInt
    """Episodes in each rollout, divided among the processes."""
    minibatches: PositiveInt
    """Gradient steps in each epoch."""
    epochs: PositiveInt
    """Passes over each rollout."""
    learning_rate: PositiveFraction
    """Initial learning rate; decays linearly over the last decay_share of the steps."""
    decay_share: PositiveFraction = 0.5
    """Final fraction of the steps, over which the learning rate decays to 3 %."""
    action_noise: PositiveFraction
    """Initial standard deviation of the Gaussian noise on actions, which range from -1 to 1."""
    last_noise_share: PositiveFraction = 1.0
    """Factor to which the action noise decays, on the learning rate's schedule."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.episodes < self.minibatches:
            raise ConfigError(
                f"episodes is {self.episodes}; give at least minibatches ({self.minibatches})."
            )

    def compute_learning_rate_scale(self, step_count: int) -> float:
        return min(0.03 + (1 - step_count / self.steps) / self.decay_share, 1)

    def compute_noise_scale(self, step_count: int) -> float:
        return 1 - (1 - self.last_noise_share) * (1 - self.compute_learning_rate_scale(step_count))


@dataclass(frozen=True, kw_only=True)
class PpoConfig(AlgorithmConfig):
    discount: Fraction
    """Discount factor per step (gamma)."""
    gae_lambda: Fraction
    """Lambda of generalised advantage estimation."""
    critic_warmup_steps: int = 0
    """Initial environment steps during which only the critic is updated."""


def import_callable(import_path: str) -> Any:
    """Return the function or class named by `import_path`, which has the form module:name."""
    try:
        imported = resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"Cannot load {import_path}: {error}. Give module:name, from an installed package or "
            "one on PYTHONPATH."
        ) from None
    if not callable(imported):
        raise ConfigError(f"{import_path} is not a function or a class. Give it as module:name.")
    return imported
