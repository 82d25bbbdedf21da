import numpy as np
import pytest

from separation.core.errors import DeviceError
from separation.hardware.robot_config import load_bundled_robot
from separation.hardware.signals import ARM_POSE, GRIPPER_JOINTS, GRIPPER_TARGET
from separation.hardware.start_pose import check_yaw
from separation.policies.runtime.policy_file import Policy
from separation.registry import find_task
from separation.sim_bridge.regrasp.ur5 import compute_tool_quaternion

ROBOT = load_bundled_robot("regrasp")
DOWN, UP = (1, 0, 0, 0), (0, 0, 0, 1)


def run_first_tick(offset_m, quaternion):
    controller = find_task("regrasp").create_controller(Policy("regrasp"), ROBOT, None)
    pose = np.array([*np.add(ROBOT.arm.bar.centre_m, offset_m), *quaternion])
    readings = {
        ARM_POSE: pose,
        GRIPPER_JOINTS: np.array([0.04, 0]),
        GRIPPER_TARGET: np.array([0.04]),
    }
    return controller.step(readings, 0.0, False)


@pytest.mark.parametrize("offset_m", [(0, 0.09, 0), (0.04, 0, 0.04)])
def test_start_pose_aligned_with_or_above_bar_is_accepted(offset_m):
    assert run_first_tick(offset_m, DOWN).phase == "open"


@pytest.mark.parametrize(
    ("offset_m", "quaternion", "cause"),
    [((0.045, 0, 0), DOWN, "45 mm beside the bar"), ((0, 0, 0), UP, "180° from straight down")],
)
def test_start_pose_that_would_hit_bar_raises(offset_m, quaternion, cause):
    with pytest.raises(DeviceError, match=cause):
        run_first_tick(offset_m, quaternion)


@pytest.mark.parametrize("turn_deg", [-90, 6, 180])
def test_check_yaw_raises_unless_tool_yaw_matches(turn_deg):
    def create_pose(yaw_deg):
        return np.array([0, 0, 0, *compute_tool_quaternion(np.radians(yaw_deg))])

    check_yaw(create_pose(94), ROBOT.arm)  # The bar lies along y.
    with pytest.raises(DeviceError, match=rf"turned {abs(turn_deg)}°.*_deg to -?{abs(turn_deg)}\."):
        check_yaw(create_pose(90 + turn_deg), ROBOT.arm)
    bar = ROBOT.arm.bar.model_copy(update={"tool_yaw_deg": turn_deg})
    check_yaw(create_pose(93 + turn_deg), ROBOT.arm.model_copy(update={"bar": bar}))
