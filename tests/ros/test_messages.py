import numpy as np
import pytest
from sensor_msgs.msg import JointState

from separation.core.errors import DeviceError
from separation.hardware import signals
from separation.hardware.robot_config import load_bundled_robot
from separation.ros.messages import Codec
from separation.trials.decoding import get_stamp_ns

HAND, CELL = load_bundled_robot("pellets"), load_bundled_robot("regrasp")
NAMES = list(HAND.hand.joint_names)


@pytest.mark.parametrize("robot", [HAND, CELL], ids=["pellets", "regrasp"])
def test_codec_round_trip_preserves_values_and_stamp(robot):
    codec = Codec(robot)
    for signal, shape in robot.get_signal_shapes().items():
        values = np.arange(np.prod(shape), dtype=float).reshape(shape) / 4
        message = codec.encode(signal, values, 1_700_000_000_123_456_789)
        assert codec.decode(signal, message).tolist() == values.tolist()
        assert get_stamp_ns(message) == 1_700_000_000_123_456_789


@pytest.mark.parametrize("signal", [signals.HAND_JOINTS, signals.HAND_COMMAND, signals.HAND_TARGET])
def test_decode_permuted_joints_matches_by_name(signal):
    for order in np.random.default_rng(0).permuted(np.tile(np.arange(7), (20, 1)), axis=1):
        names = [[*NAMES, "ring_1"][i] for i in order]
        message = JointState(name=names, position=(order / 10).tolist())
        assert Codec(HAND).decode(signal, message).tolist() == [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]


@pytest.mark.parametrize(
    ("names", "count", "cause"),
    [
        (NAMES[:-1], 5, "no position for thumb_3"),
        (NAMES, 5, "no position for thumb_3"),
        ([], 6, "no position for forefinger_1"),
        ([*NAMES, NAMES[0]], 7, "each joint once"),
    ],
)
def test_decode_missing_or_duplicate_joint_raises(names, count, cause):
    with pytest.raises(DeviceError, match=cause):
        Codec(HAND).decode(signals.HAND_JOINTS, JointState(name=names, position=[0.0] * count))


def test_decode_wrong_frame_or_image_shape_raises():
    pose = Codec(CELL).encode(signals.ARM_COMMAND, np.zeros(3), 0)
    pose.header.frame_id = "base_link"
    with pytest.raises(DeviceError, match="in the frame 'base_link'"):
        Codec(CELL).decode(signals.ARM_COMMAND, pose)
    image = Codec(HAND).encode(signals.SKIN_TAXELS, np.zeros((2, 8)), 0)
    with pytest.raises(DeviceError, match="is 2×8 32FC1"):
        Codec(HAND).decode(signals.SKIN_TAXELS, image)
