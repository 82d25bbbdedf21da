"""Recipes of the pellet paper's method. Every field is an option of `separation train`."""

from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from separation.core.errors import ConfigError
from separation.hardware.signals import CONTACT_MAP, SKIN_TAXELS
from separation.policies.training.config import (
    MAX_WIDTH,
    FileName,
    Fraction,
    PositiveFraction,
    ValidatedConfig,
)
from separation.sim_bridge.pellets.grasps import SPLIT_SIZES
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, TARGET_COUNTS

ObservationName = Literal["j", "t", "t-star", "j-hat", "t-hat"]
LayerWidth = Annotated[int, Field(ge=1, le=MAX_WIDTH)]


@dataclass(frozen=True)
class ObservationSpace:
    """A column of the paper's Table I. Each includes the joint angles and their setpoints."""

    symbol: str
    summary: str
    tactile_signal: str | None = None
    has_estimator: bool = False


OBSERVATION_SPACES: dict[ObservationName, ObservationSpace] = {
    "j": ObservationSpace("J", "joints alone"),
    "t": ObservationSpace("T", "joints and skin", SKIN_TAXELS),
    "t-star": ObservationSpace("T*", "joints and true contacts, in simulation only", CONTACT_MAP),
    "j-hat": ObservationSpace("Ĵ", "joints, with an estimator", has_estimator=True),
    "t-hat": ObservationSpace("T̂", "joints and skin, with an estimator", SKIN_TAXELS, True),
}


@dataclass(frozen=True, kw_only=True)
class EstimatorConfig(ValidatedConfig):
    """The estimator of j-hat and t-hat. The paper specifies only the layer widths."""

    option_prefix: ClassVar[str] = "estimator."
    width: LayerWidth = 1024
    """Width of the two shared layers and of the position head's two hidden layers."""
    count_width: LayerWidth = 128
    """Width of the count head's hidden layer."""
    buffer: PositiveInt = 300_000
    """Capacity of the replay buffer, in steps."""
    batch: PositiveInt = 512
    """Minibatch size, in steps."""
    passes: PositiveFloat = 2.0
    """Mean number of times that each step is sampled."""
    learning_rate: PositiveFraction = 3e-4
    """Initial learning rate of Adam."""


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(ValidatedConfig):
    """The pellet paper's method: Stable-Baselines3's PPO on stacked frames, with sparse reward."""

    name: FileName = "paper"
    """Name of the policy file, without .onnx."""
    observation: ObservationName = "t"
    """Policy input: joints (j), with skin (t) or true contacts (t-star); -hat adds an estimator."""
    targets: tuple[int, ...] = (2,)
    """Target counts to train for. The paper trains one policy per count."""
    seed: NonNegativeInt = 0
    """Seed of the grasps, the domain randomisation and the initial weights."""
    threads: PositiveInt = 1
    """Threads for the physics and the networks."""
    bfloat16: bool = False
    """Train the hidden layers in bfloat16. Faster only on a CPU that supports it natively."""
    steps: PositiveInt = 8_000_000
    """Total environment steps."""
    cpu_minutes: PositiveFloat | None = None
    """Stop early, after the last iteration that fits in this CPU time."""
    grasps: PositiveInt = SPLIT_SIZES["training"]
    """Number of initial grasps to train on."""
    width: LayerWidth = 1024
    """Width of the two hidden layers of the actor and of the critic."""
    activation: Literal["tanh", "swish"] = "tanh"
    """Activation of actor and critic. Not published; tanh is Stable-Baselines3's default."""
    environments: PositiveInt = 160
    """Number of parallel environments."""
    episode_ticks: Annotated[int, Field(ge=1, le=EPISODE_TICKS)] = EPISODE_TICKS
    """Episode length at which an episode is truncated and its return bootstrapped."""
    rollout_ticks: PositiveInt = 375
    """Steps per environment in each rollout."""
    batch: PositiveInt = 4000
    """Minibatch size, in steps."""
    epochs: PositiveInt = 5
    """Passes over each rollout."""
    learning_rate: PositiveFraction = 3e-4
    """Initial learning rate; decays linearly over the last decay_share of the steps."""
    decay_share: Fraction = 0.0
    """Final fraction of the steps, over which both learning rates decay to 0."""
    discount: PositiveFraction = 0.99
    """Discount factor per step (gamma)."""
    gae_lambda: PositiveFraction = 0.95
    """Lambda of generalised advantage estimation."""
    action_noise: PositiveFloat = 1.0
    """Initial standard deviation of the actions. Not published; 1 is Stable-Baselines3's."""
    reward_scale: PositiveFloat = 0.1
    """Reward factor, which stops the critic dominating the jointly clipped gradient norm."""
    estimator: EstimatorConfig = field(default_factory=EstimatorConfig)
    randomisation: Randomisation = field(default_factory=Randomisation)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.targets or len(set(self.targets) & set(TARGET_COUNTS)) != len(self.targets):
            raise ConfigError(
                f"targets is {self.targets}; give some of {TARGET_COUNTS}, each once."
            )
        if not 2 <= self.batch <= self.rollout_steps or self.rollout_steps % self.batch:
            raise ConfigError(
                f"batch is {self.batch}; give 2 or more that divide environments × rollout_ticks, "
                f"which is {self.rollout_steps}."
            )

    @property
    def rollout_steps(self) -> int:
        return self.environments * self.rollout_ticks

    @property
    def space(self) -> ObservationSpace:
        return OBSERVATION_SPACES[self.observation]

    def compute_learning_rate_scale(self, step_count: int) -> float:
        remaining = max(1 - step_count / self.steps, 0)
        return 1.0 if remaining >= self.decay_share else remaining / self.decay_share


_SMALL = PaperRecipe(
    targets=TARGET_COUNTS,
    steps=1_000_000,
    width=128,
    activation="swish",
    environments=128,
    episode_ticks=50,
    rollout_ticks=32,
    batch=512,
    epochs=4,
    learning_rate=1e-3,
    decay_share=0.7,
    discount=0.97,
    gae_lambda=0.9,
    action_noise=0.5,
    reward_scale=0.05,
    estimator=EstimatorConfig(width=128, count_width=64, passes=2.0, learning_rate=2e-3),
)
SMALL_RECIPES = {
    key: replace(_SMALL, name=f"pellets-{key}", observation=key) for key in OBSERVATION_SPACES
}
PAPER_RECIPES = {recipe.name: recipe for recipe in (PaperRecipe(), *SMALL_RECIPES.values())}
