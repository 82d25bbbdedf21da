"""The hand, skin and part that the pellet simulator models and a pellet policy is trained for."""

from functools import cache

from separation.core.config import Config
from separation.hardware.hand_model import HandModel
from separation.hardware.part import Part
from separation.hardware.robot_config import HandConfig, RobotConfig, SkinConfig, load_bundled_robot


class PelletSceneConfig(Config):
    """A scene with all files embedded. Joints are ordered proximal to distal, forefinger first."""

    hand: HandConfig
    skin: SkinConfig
    part: Part

    @property
    def model(self) -> HandModel:
        assert self.hand.model is not None
        return self.hand.model

    def to_robot_config(self) -> RobotConfig:
        return RobotConfig(
            version=1, task="pellets", hand=self.hand, skin=self.skin, part=self.part
        )


@cache
def load_bundled_scene_config() -> PelletSceneConfig:
    robot = load_bundled_robot("pellets")
    assert robot.hand is not None
    assert robot.skin is not None
    return PelletSceneConfig(hand=robot.hand, skin=robot.skin, part=robot.part)
