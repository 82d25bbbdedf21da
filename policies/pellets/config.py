"""The pellet training recipes. Every field is an option of `separation train`."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from separation.core.errors import ConfigError
from separation.hardware.part import Part, Shape, find_part
from separation.policies.pellets.baseline.config import PAPER_RECIPES
from separation.policies.training.config import (
    MAX_WIDTH,
    AlgorithmConfig,
    FileName,
    Fraction,
    PpoConfig,
    ValidatedConfig,
)
from separation.sim_bridge.pellets.grasps import SPLIT_SIZES
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, TARGET_COUNTS

STAGE_NAMES = ("teacher", "imitation", "practice", "refinement")
"""The stages in training order. Each is a field of `PelletRecipe`."""
PERTURBATION_RANGES = {
    "grasp_pose_error_rad": (-0.035, 0.035),
    "skin_crosstalk": (0.0, 0.22),
    "skin_creep_fraction": (0.0, 0.42),
    "skin_creep_time_s": (0.15, 0.5),
    "skin_hysteresis_n": (0.0, 0.03),
    "skin_response_exponent": (0.78, 1.0),
    "skin_threshold_n": (0.0, 0.06),
}
"""The ranges that `refinement` includes: from no effect to beyond the profile `perturbed`."""
PERTURBATION_PROBABILITY = 0.75

RewardWeight = Annotated[float, Field(ge=-100, le=100)]
NonNegativeWeight = Annotated[float, Field(ge=0, le=100)]
Precision = Annotated[float, Field(ge=0.5, le=1)]


def widen_ranges(randomisation: Randomisation) -> Randomisation:
    """Return `randomisation` with its ranges extended to include `PERTURBATION_RANGES`."""
    ranges = {"perturbation_probability": (PERTURBATION_PROBABILITY, PERTURBATION_PROBABILITY)}
    for name, bounds in PERTURBATION_RANGES.items():
        all_bounds = (*bounds, *getattr(randomisation, name))
        ranges[name] = min(all_bounds), max(all_bounds)
    return replace(randomisation, **ranges)


@dataclass(frozen=True, kw_only=True)
class StageConfig(AlgorithmConfig):
    """Settings of one training stage."""

    episode_ticks: Annotated[int, Field(ge=2, le=EPISODE_TICKS)]
    """Maximum episode length in ticks. A trial has 100."""
    growth_steps: NonNegativeInt = 0
    """Steps over which the episode length grows linearly from half of episode_ticks."""
    spare_share: Fraction = 0.0
    """Fraction of episodes in which the teacher's initial goal is one above the target count."""
    reader_updates: NonNegativeInt = 0
    """Gradient steps of the student's tactile encoder after each rollout."""

    def compute_episode_ticks(self, step_count: int) -> int:
        growth = 1 if step_count >= self.growth_steps else step_count / self.growth_steps
        return max(round(self.episode_ticks * (1 + growth) / 2), 2)


@dataclass(frozen=True, kw_only=True)
class PpoStageConfig(StageConfig, PpoConfig):
    """Settings of a PPO stage. Success at the end of an episode gives a reward of 1."""

    reward: str = "separation.policies.pellets.rewards:shaped_reward"
    """The reward function, as module:name."""
    tick_reward: RewardWeight
    """Reward per tick on which the count equals the goal, as in the paper."""
    certainty_reward: RewardWeight = 0.0
    """Reward per tick on which the student gives the true count a probability near 1."""
    feel_reward: RewardWeight
    """Reward per tick on which every held pellet presses on the skin, away from its edge."""
    drop_reward: RewardWeight = 0.0
    """Reward per surplus pellet dropped."""
    early_penalty: NonNegativeWeight = 0.0
    """Penalty for a drop that takes the count below the current goal."""
    stray_penalty: NonNegativeWeight = 0.0
    """Penalty per tick and rad² of squared distance from the setpoints to the squeeze pose."""
    estimate_weight: NonNegativeWeight = 0.0
    """Weight of the student's count and contact map losses."""


@dataclass(frozen=True, kw_only=True)
class RefinementConfig(PpoStageConfig):
    """Settings of the PPO stage that adds grasp pose errors and skin distortion."""

    reward: str = "separation.policies.pellets.rewards:compute_refinement_reward"
    """The reward function, as module:name."""
    grasps: PositiveInt = 14_000
    """Number of initial grasps, which have larger pose errors than those of the other stages."""
    confidence_reward: RewardWeight = 0.3
    """Additional reward for a success to which the student gives a probability near 1."""
    burst_penalty: NonNegativeWeight = 0.01
    """Penalty per pair of pellets that drop within a few ticks, near the target count."""
    pose_weight: NonNegativeWeight = 1.0
    """Weight of the auxiliary loss on the pads' relative pose and the grip force."""
    idle_weight: NonNegativeWeight = 0.3
    """Weight of the loss on finger motion after the student has detected a failure."""


@dataclass(frozen=True, kw_only=True)
class CalibrationConfig(ValidatedConfig):
    """Fits the count temperature and the verdict thresholds, on training grasps."""

    episodes: PositiveInt = 9000
    """Episodes over all target counts, run without action noise."""
    done_precision: Precision = 0.995
    """Required fraction of successes among the episodes with the verdict done."""
    wrong_precision: Precision = 0.9
    """Required fraction of failures among the episodes with the verdict wrong."""


@dataclass(frozen=True, kw_only=True)
class PartOptions:
    """Replaces the robot file's part with a named part, a new one, or a modified named one."""

    name: str | None = None
    """pellet, ball, tablet or m3-nut, or a YAML file with the keys below."""
    shape: Shape | None = None
    diameter_m: float | None = None
    length_m: float | None = None
    """End-to-end length of a cylinder or a capsule."""
    mesh: str | None = None
    """An STL or OBJ file, whose convex hull is used."""
    mesh_scale: float | None = None
    """Metres per mesh unit: 0.001 for millimetres."""
    mass_kg: float | None = None
    friction: float | None = None
    """Friction coefficient against the pads and other parts; 1.15 for a pellet."""

    def resolve_part(self) -> Part | None:
        """Return the part that the options describe, or None if no option is set."""
        overrides = {key: value for key, value in asdict(self).items() if value is not None}
        if not overrides:
            return None
        base = find_part(overrides.pop("name")).model_dump() if self.name is not None else {}
        if self.mesh:
            base |= {"shape": "mesh", "vertices_m": None}
        return Part.parse(base | overrides, "The part in the --part options").resolve_paths(Path())


@dataclass(frozen=True, kw_only=True)
class PelletRecipe(ValidatedConfig):
    """Trains a privileged teacher by PPO, distils it by DAgger, then trains the student by PPO."""

    supports_distributed: ClassVar[bool] = True
    name: FileName = "pellets"
    """Name of the policy file, without .onnx."""
    robot: str | None = None
    """Robot file that defines the hand, skin and part. The default is the DLR-Hand II."""
    part: PartOptions = field(default_factory=PartOptions)
    targets: tuple[int, ...] = TARGET_COUNTS
    """Target counts to train for. Fewer targets need fewer steps."""
    start: str | None = None
    """Bundled policy name or policy file to fine-tune. It overrides width and history."""
    seed: NonNegativeInt = 0
    """Seed of the grasps, the domain randomisation and the initial weights."""
    device: str = "cpu"
    """torch device of the networks. The physics always runs on the CPU."""
    threads: NonNegativeInt = 0
    """Physics threads; 0 uses every core. The result does not depend on it."""
    grasps: PositiveInt = SPLIT_SIZES["training"]
    """Number of initial grasps to train on."""
    network: str = "separation.policies.pellets.networks:Student"
    """The student's class, as module:name."""
    width: Annotated[int, Field(ge=2, le=MAX_WIDTH)] = 192
    """Size of the student's hidden layers and LSTM state."""
    history: Annotated[int, Field(ge=2, le=4096)] = 2
    """Number of stacked frames in the student's input."""
    teacher: PpoStageConfig = field(
        default_factory=lambda: PpoStageConfig(
            steps=1_200_000,
            episodes=160,
            episode_ticks=40,
            spare_share=0.6,
            early_penalty=0.3,
            stray_penalty=0.03,
            minibatches=4,
            epochs=4,
            learning_rate=2.5e-3,
            action_noise=0.45,
            tick_reward=0.02,
            feel_reward=0.05,
            drop_reward=0.08,
            discount=0.98,
            gae_lambda=0.9,
        )
    )
    imitation: StageConfig = field(
        default_factory=lambda: StageConfig(
            steps=900_000,
            episodes=128,
            episode_ticks=56,
            spare_share=1.0,
            minibatches=4,
            epochs=4,
            reader_updates=12,
            learning_rate=3e-3,
            action_noise=0.25,
        )
    )
    practice: PpoStageConfig = field(
        default_factory=lambda: PpoStageConfig(
            steps=12_500_000,
            episodes=256,
            episode_ticks=EPISODE_TICKS,
            growth_steps=9_000_000,
            minibatches=6,
            epochs=2,
            reader_updates=10,
            learning_rate=6e-4,
            decay_share=0.75,
            action_noise=0.28,
            last_noise_share=0.45,
            tick_reward=0.001,
            certainty_reward=0.003,
            feel_reward=0.003,
            stray_penalty=0.003,
            discount=0.998,
            gae_lambda=0.9,
            estimate_weight=1.0,
            critic_warmup_steps=100_000,
        )
    )
    refinement: RefinementConfig = field(
        default_factory=lambda: RefinementConfig(
            steps=0,
            episodes=256,
            episode_ticks=EPISODE_TICKS,
            minibatches=5,
            epochs=2,
            reader_updates=6,
            learning_rate=4e-4,
            decay_share=0.75,
            action_noise=0.25,
            last_noise_share=0.6,
            tick_reward=0.0,
            feel_reward=0.001,
            stray_penalty=0.003,
            discount=0.999,
            gae_lambda=0.9,
            estimate_weight=1.0,
            critic_warmup_steps=60_000,
        )
    )
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    # The sensor delay exceeds that of evaluation, as a margin for a computer under load.
    randomisation: Randomisation = field(
        default_factory=lambda: Randomisation(sensor_delay_s=(0.0, 0.025))
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.targets or self.targets != tuple(t for t in TARGET_COUNTS if t in self.targets):
            raise ConfigError(
                f"targets is {self.targets}; give some of {TARGET_COUNTS}, in that order."
            )


_FULL = PelletRecipe()
_QUICK = replace(
    _FULL,
    name="pellets-quick",
    grasps=2000,
    teacher=replace(_FULL.teacher, steps=550_000),
    imitation=replace(_FULL.imitation, steps=500_000),
    practice=replace(
        _FULL.practice, steps=300_000, episodes=128, minibatches=4, growth_steps=600_000
    ),
    calibration=CalibrationConfig(episodes=1200, done_precision=0.98),
)
_FINE_TUNE = replace(
    _FULL,
    name="fine-tune",
    start="pellets",
    grasps=1000,
    teacher=replace(_FULL.teacher, steps=0),
    imitation=replace(_FULL.imitation, steps=0),
    practice=replace(
        _FULL.practice,
        steps=1_500_000,
        episodes=96,
        growth_steps=0,
        minibatches=4,
        reader_updates=8,
        learning_rate=6e-4,
        decay_share=0.5,
        action_noise=0.25,
        last_noise_share=0.6,
        critic_warmup_steps=15_000,
    ),
    calibration=CalibrationConfig(episodes=1500, done_precision=0.98),
)
# Run all three stages: the bundled policy almost never succeeds on a flat part, so PPO alone would
# get no reward.
_NEW_SHAPE = replace(
    _FINE_TUNE,
    name="new-shape",
    teacher=replace(_FULL.teacher, steps=600_000, episodes=96),
    imitation=replace(_FULL.imitation, steps=500_000, episodes=96, reader_updates=6),
    # Add per-tick and drop rewards: a terminal reward alone is too sparse for so few steps.
    practice=replace(
        _FINE_TUNE.practice, steps=400_000, tick_reward=0.02, drop_reward=0.08, discount=0.98
    ),
)
_ROBUST = replace(
    _FINE_TUNE,
    name="pellets-robust",
    practice=replace(_FINE_TUNE.practice, steps=0),
    refinement=replace(_FULL.refinement, steps=3_000_000),
    calibration=_FULL.calibration,
)
RECIPES = {
    recipe.name: recipe for recipe in (_FULL, _QUICK, _ROBUST, _FINE_TUNE, _NEW_SHAPE)
} | PAPER_RECIPES
