"""The re-grasp training recipes. Every field is an option of `separation train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from separation.hardware.robot_config import BUNDLED_ROBOTS, load_robot
from separation.policies.training.config import FileName, OrderedRange, ValidatedConfig
from separation.sim_bridge.regrasp.scenes import Scene
from separation.sim_bridge.regrasp.vector_env import GEL_DELAY_S, LOCATION_STEP_M, RegraspEnvConfig

OpenFraction = Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class RegraspRecipe(ValidatedConfig):
    """Trains a recurrent load estimator and stability classifier on the simulator's labels."""

    name: FileName = "regrasp"
    """Name of the policy file, without .onnx."""
    seed: NonNegativeInt = 0
    """Seed of the episodes and the initial weights."""
    robot: str = "regrasp"
    """Bundled robot name or robot file, which defines the scene and the gripper's forces."""
    location_step_m: PositiveFloat = LOCATION_STEP_M
    """Largest shift in one re-grasp. The paper's text gives 0.01, and its code 0.102."""
    attempts: PositiveInt = 340_000
    """Lifts simulated in the first stage."""
    careful_attempts: NonNegativeInt = 70_000
    """Lifts simulated in the second stage, which penalises pushing the load out of reach."""
    replays: PositiveInt = 44
    """Mean number of times that each lift is sampled from the replay buffer."""
    width: PositiveInt = 128
    """Size of the hidden layers and the GRU state."""
    excess_cost: PositiveFloat = 6.0
    """Cost of one unit of excess force, in re-grasps."""
    stable_above: OpenFraction = 0.998
    """Predicted probability of a stable grasp above which the policy stops."""
    marker_gain: OrderedRange = Scene.marker_gain
    """Range of the gain on marker displacements, sampled per episode."""
    marker_noise_m: OrderedRange = Scene.marker_noise_m
    """Range of the noise on marker displacements, sampled per episode."""
    gel_delay_s: OrderedRange = GEL_DELAY_S
    """Range of the gel reading's delay relative to the arm pose, sampled per lift."""

    @property
    def summary(self) -> str:
        has_counts = self.create_env_config().law.count_force_n
        force = "whole gripper counts" if has_counts else "continuous force"
        return f"Estimates the load from the gel and grips at its centre of mass, with {force}"

    def create_env_config(self) -> RegraspEnvConfig:
        """Load the robot file and return the environment's config."""
        bundled_path = BUNDLED_ROBOTS / f"{self.robot}.yaml"
        return RegraspEnvConfig.from_robot(
            load_robot(bundled_path if bundled_path.is_file() else Path(self.robot)),
            self.location_step_m,
            marker_gain=self.marker_gain,
            marker_noise_m=self.marker_noise_m,
            gel_delay_s=self.gel_delay_s,
        )


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(RegraspRecipe):
    """Trains the paper's network by SAC, then a stability classifier on that network's episodes."""

    encoder: Literal["cnn", "transformer"]
    """The paper's feature extractor."""
    alpha: PositiveFloat = 30.0
    """Reward for a stable grasp with no excess force."""
    steps: PositiveInt = 30_000
    """Total environment steps (re-grasps) of SAC."""
    environments: PositiveInt = 32
    """Number of parallel environments."""
    batch: PositiveInt = 64
    """Minibatch size."""
    updates: PositiveInt = 4
    """Gradient steps after each step of the vectorised environment."""
    learning_rate: PositiveFloat = 1e-3
    """Learning rate of SAC."""
    discount: OpenFraction = 0.8
    """Discount factor. Not published; at SAC's default of 0.99 a failed lift costs very little."""
    attempts: PositiveInt = 30_000
    """Lifts simulated to train the stability classifier."""
    careful_attempts: NonNegativeInt = 0
    """Lifts simulated in a second stage, at a lower learning rate."""
    replays: PositiveInt = 20
    """Mean number of times that each lift is sampled from the replay buffer."""
    stable_above: OpenFraction = 0.9
    """Stop above this predicted stability. It is low because this actor seldom succeeds twice."""

    @property
    def summary(self) -> str:
        return f"The paper's {self.encoder}, by SAC at alpha {self.alpha:g}, with our judge"


PAPER_RECIPES = {
    "cnn": PaperRecipe(name="regrasp-cnn", encoder="cnn"),
    "transformer": PaperRecipe(
        name="regrasp-transformer", encoder="transformer", batch=48, updates=3, learning_rate=5e-4
    ),
}
RECIPES = {
    recipe.name: recipe
    for recipe in (
        RegraspRecipe(),
        RegraspRecipe(
            name="regrasp-2f85",
            robot="regrasp-2f85",
            attempts=60_000,
            careful_attempts=20_000,
            excess_cost=0.4,
        ),
        *PAPER_RECIPES.values(),
    )
}
