"""Schema and loading of the robot file, which lists a robot's devices, drivers and limits."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints, model_validator

from separation.core.config import Config, Positive
from separation.hardware import signals
from separation.hardware.bar_config import ArmWithBarConfig
from separation.hardware.gel_config import GelConfig
from separation.hardware.grasp import GraspPoses
from separation.hardware.gripper_config import GripperConfig
from separation.hardware.hand_model import HandModel
from separation.hardware.part import DEFAULT_PART, Part, resolve_part_name
from separation.hardware.safety import HandLimits

BUNDLED_ROBOTS = Path(__file__).parent / "robots"


class HandConfig(Config):
    joint_names: tuple[str, ...]
    model: HandModel | None = None
    """Kinematic model for simulation; None selects the bundled hand's."""
    limits: HandLimits
    grasp: GraspPoses
    driver: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _require_grasp(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("model") and "grasp" not in keys:
            raise ValueError("grasp is missing; `separation pinch --robot FILE` finds and adds it")
        return keys

    @model_validator(mode="after")
    def _validate_joint_values(self) -> Self:
        if len(set(self.joint_names)) != len(self.joint_names):
            raise ValueError("joint_names has a name twice")
        lower, upper = self.limits.lower_rad, self.limits.upper_rad
        poses = self.grasp.model_dump(exclude={"gap_m"})
        for key, values in {"lower_rad": lower, **poses}.items():
            if len(values) != len(self.joint_names):
                raise ValueError(
                    f"{key} has {len(values)} values for {len(self.joint_names)} joints"
                )
            for name, value, low, high in zip(self.joint_names, values, lower, upper, strict=True):
                if not low <= value <= high:
                    raise ValueError(f"{key} puts {name} at {value}, outside {low} to {high}")
        return self


class SkinConfig(Config):
    rows: PositiveInt
    cols: PositiveInt
    pitch_m: Positive = 0.004
    taxel_m: Positive = 0.0025
    """Side length of each taxel's square sensing area. The grid is centred on the pad."""
    driver: dict[str, Any] | None = None


class Timeouts(Config):
    command_s: Positive = Field(default=3 * signals.TICK_S, le=1.0)
    """Largest accepted age of a command, and longest interval between commands in a trial."""
    reading_s: Positive = Field(default=3 * signals.TICK_S, le=1.0)
    """Largest accepted age of a device's latest reading."""


class RobotConfig(Config):
    version: Literal[1]
    task: Annotated[str, StringConstraints(to_lower=True)]
    policy: str | None = None
    """The name of a bundled policy, or a path relative to the robot file."""
    part: Annotated[Part, BeforeValidator(resolve_part_name)] = DEFAULT_PART
    """The parts that `hand` picks from a box. Unused by a robot without a hand."""
    timeouts: Timeouts = Timeouts()
    hand: HandConfig | None = None
    skin: SkinConfig | None = None
    arm: ArmWithBarConfig | None = None
    gripper: GripperConfig | None = None
    gel: GelConfig | None = None
    task_config: dict[str, Any] | None = None
    """Keys of a plug-in task, validated by the `robot_section` of its `TaskSpec`."""

    @property
    def needs_files(self) -> bool:
        """Whether the config refers to a hand model or part mesh file that is not yet embedded."""
        model = self.hand and self.hand.model
        return self.part.needs_file or bool(model and model.needs_file)

    def resolve_paths(self, directory: Path) -> Self:
        """Return a copy with the hand model and part mesh paths resolved against `directory`."""
        hand = self.hand
        if hand and hand.model:
            hand = hand.model_copy(update={"model": hand.model.resolve_paths(directory)})
        return self.model_copy(update={"hand": hand, "part": self.part.resolve_paths(directory)})

    def list_devices(self) -> list[str]:
        names = ("skin", "gel", "gripper", "arm", "hand")
        return [name for name in names if getattr(self, name) is not None]

    def get_signal_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the array shape of each reading, command and target, by signal name."""
        shapes: dict[str, tuple[int, ...]] = {}
        if self.hand:
            for name in (signals.HAND_JOINTS, signals.HAND_COMMAND, signals.HAND_TARGET):
                shapes[name] = (len(self.hand.joint_names),)
        if self.skin:
            shapes[signals.SKIN_TAXELS] = (self.skin.rows, self.skin.cols)
        if self.arm:
            shapes[signals.ARM_JOINTS] = (len(self.arm.joint_names),)
            shapes |= {signals.ARM_POSE: (7,), signals.ARM_COMMAND: (3,), signals.ARM_TARGET: (3,)}
        if self.gripper:
            shapes[signals.GRIPPER_JOINTS] = (2,)
            shapes |= {signals.GRIPPER_COMMAND: (1,), signals.GRIPPER_TARGET: (1,)}
        if self.gel:
            shapes[signals.GEL_SHEAR] = (self.gel.rows, self.gel.cols, 2)
        return shapes


def load_robot(path: Path) -> RobotConfig:
    return RobotConfig.load(path, "robot file").resolve_paths(path.parent)


def load_bundled_robot(name: str) -> RobotConfig:
    return load_robot(BUNDLED_ROBOTS / f"{name}.yaml")
