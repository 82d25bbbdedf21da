import numpy as np
import pytest

from separation.core.errors import ConfigError
from separation.sim_bridge.regrasp import ur5

DH_ALPHA_RAD = (np.pi / 2, 0.0, 0.0, np.pi / 2, -np.pi / 2, 0.0)


def compute_forward_kinematics(angles_rad):
    pose = np.eye(4)
    for q, d, a, alpha in zip(angles_rad, ur5.DH_D_M, ur5.DH_A_M, DH_ALPHA_RAD, strict=True):
        c, s, ca, sa = np.cos(q), np.sin(q), np.cos(alpha), np.sin(alpha)
        pose = pose @ [
            [c, -s * ca, s * sa, a * c],
            [s, c * ca, -c * sa, a * s],
            [0, sa, ca, d],
            [0, 0, 0, 1],
        ]
    return pose[:3, 3] + ur5.TOOL_M * pose[:3, 2], pose[:3, :3]


@pytest.mark.parametrize(
    ("tool_m", "yaw_rad"), [((-0.45, -0.11, 0.115), 1.57), ((0.3, 0.4, 0), -1), ((0, -0.5, 0.3), 0)]
)
def test_inverse_kinematics_reaches_position_with_tool_down(tool_m, yaw_rad):
    position_m, rotation = compute_forward_kinematics(
        ur5.compute_joint_angles_rad(np.array(tool_m), yaw_rad)
    )
    assert position_m == pytest.approx(tool_m, abs=1e-9)
    # The quaternion is a rotation by π, so its vector part is the unit axis.
    axis = ur5.compute_tool_quaternion(yaw_rad)[:3]
    assert rotation == pytest.approx(2 * np.outer(axis, axis) - np.eye(3), abs=1e-9)
    assert rotation[:, 0] == pytest.approx([np.cos(yaw_rad), np.sin(yaw_rad), 0], abs=1e-9)


@pytest.mark.parametrize("tool_m", [(2.0, 0, 0), (0, 0, 0.3)])
def test_inverse_kinematics_unreachable_position_raises(tool_m):
    with pytest.raises(ConfigError, match="cannot reach"):
        ur5.compute_joint_angles_rad(np.array(tool_m), 0.0)
