"""Commissioning steps of the re-grasp task: the start pose check and the cell calibration."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from separation.commissioning.findings import Finding
from separation.commissioning.operator import Operator
from separation.commissioning.robot_edit import Changes, with_arm_read_only
from separation.commissioning.sampling import collect_signal, wait_for_device
from separation.core.errors import SeparationError
from separation.hardware.drivers.registry import open_device
from separation.hardware.gripper_config import GripperConfig
from separation.hardware.lift import LIFT_M
from separation.hardware.regrasp_config import get_regrasp_sections
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import ARM_POSE, GEL_SHEAR, GRIPPER_JOINTS, Array, Signals
from separation.hardware.start_pose import check_start_pose, check_yaw, compute_tool_yaw_deg
from separation.hardware.tactile.calibration import CalibrationError

SAMPLE_WINDOW_S = 0.1
MAX_POSITION_RANGE_M = 0.0005
MAX_HEIGHT_DIFFERENCE_M = 0.003
TABLE_CLEARANCE_M = 0.001
WORKSPACE_MARGIN_M = 0.02
"""Margin of the workspace beyond the outermost grasp locations, and above the lift height."""
MIN_CONTACT_SHEAR_M = 0.000005
"""Smallest mean marker displacement that counts as contact; raised for a noisy gel."""
STALL_TIMEOUT_S = 1.0


def check_tool_pose(robot: RobotConfig, signals: Signals) -> Iterator[Finding]:
    """Yield a problem if the arm's last reading in `signals` is no valid start pose."""
    if ARM_POSE not in signals:
        return
    try:
        arm, gripper, _ = get_regrasp_sections(robot)
        check_start_pose(signals[ARM_POSE][-1], arm, gripper)
        check_yaw(signals[ARM_POSE][-1], arm)
    except SeparationError as error:
        yield Finding("problem", "tool", str(error))


def calibrate_cell(robot: RobotConfig, config_directory: Path, operator: Operator) -> Changes:
    """Measure the table height, the bar's pose and the gripper opening at first contact.

    The operator moves the arm, which is only read. The gripper closes after a confirmation.
    """
    arm_section, gripper_section, _ = get_regrasp_sections(robot)
    robot = with_arm_read_only(robot)
    with (
        closing(open_device(robot, "arm", config_directory)) as arm,
        closing(open_device(robot, "gripper", config_directory)) as gripper,
        closing(open_device(robot, "gel", config_directory)) as gel,
    ):
        for name, device in {"arm": arm, "gripper": gripper, "gel": gel}.items():
            wait_for_device(device.read, name)
        operator.show_message(
            "Move the arm from the pendant, with the gripper open and pointing down."
        )
        table_m, tail_m, head_m = (
            _teach_position(arm, instruction, operator)
            for instruction in (
                "Lower the fingertips until they just touch the table",
                "Centre the pads on the very end of the bar's tail, at gripping height",
                "Centre the pads on the very end of its head, at the same height",
            )
        )
        changes = compute_bar_and_workspace(table_m[2], tail_m, head_m, arm_section.bar.reach_m)
        operator.prompt_text(
            "Centre the open pads on the middle of the bar, and keep your hands clear. "
            "Press Enter, and the gripper closes in small steps until the gel touches the bar."
        )
        pose = collect_signal(arm, ARM_POSE, 0.0)[-1]
        changes["arm.bar.tool_yaw_deg"] = round(
            compute_tool_yaw_deg(pose, changes["arm.bar.axis"]), 1
        )
        contact_m = find_contact_opening_m(gripper, gel, gripper_section)
    return changes | {"gripper.limits.contact_opening_m": round(contact_m, 6)}


def compute_bar_and_workspace(
    table_z_m: float, tail_m: Array, head_m: Array, reach_m: float
) -> dict[str, Any]:
    """Return the `arm.bar` and `arm.limits` keys for tool positions taught at the bar's ends."""
    centre_m, span_m = (tail_m + head_m) / 2, head_m - tail_m
    length_m, floor_m = np.hypot(*span_m[:2]), table_z_m + TABLE_CLEARANCE_M
    if length_m < 2 * reach_m:
        raise CalibrationError(
            f"The bar's ends are {1000 * length_m:.0f} mm apart, and arm.bar.reach_m needs "
            f"{2000 * reach_m:.0f} mm. Teach its very ends, or shorten reach_m."
        )
    if abs(span_m[2]) > MAX_HEIGHT_DIFFERENCE_M:
        raise CalibrationError(
            f"The bar's ends differ by {1000 * abs(span_m[2]):.0f} mm in height. Teach both at "
            "one height, and level the table to the arm's base."
        )
    if centre_m[2] < floor_m + TABLE_CLEARANCE_M:
        raise CalibrationError(
            "At gripping height the fingertips are on the table. Grip at least "
            f"{2000 * TABLE_CLEARANCE_M:g} mm higher than where they touch it."
        )
    axis = span_m[:2] / length_m
    half_m = abs(axis) * reach_m + WORKSPACE_MARGIN_M
    values = {
        "arm.bar.centre_m": centre_m,
        "arm.bar.axis": axis,
        "arm.limits.lower_m": [*(centre_m[:2] - half_m), floor_m],
        "arm.limits.upper_m": [*(centre_m[:2] + half_m), centre_m[2] + LIFT_M + WORKSPACE_MARGIN_M],
    }
    return {key: (np.round(value, 5) + 0.0).tolist() for key, value in values.items()}


def find_contact_opening_m(gripper: Any, gel: Any, section: GripperConfig) -> float:
    """Close in steps until the gel's markers move, reopen, and return the opening at contact."""
    step_m = section.count_m or section.limits.max_closure_m / 4
    gripper.target()  # A driver accepts `send` only after `target` has been called.
    start_m = float(collect_signal(gripper, GRIPPER_JOINTS, 0.0)[-1, 0])
    rest_m = collect_signal(gel, GEL_SHEAR, SAMPLE_WINDOW_S, min_count=8).mean(axis=0)

    def measure_mean_shear_m() -> float:
        # Skip the first frame, which may predate the end of the fingers' motion.
        shear_m = collect_signal(gel, GEL_SHEAR, 0.0, min_count=3)[1:].mean(axis=0)
        return float(np.linalg.norm(shear_m - rest_m, axis=-1).mean())

    noise_m = max(measure_mean_shear_m(), measure_mean_shear_m())
    contact_shears_m: list[float] = []
    opening_m = start_m
    try:
        while len(contact_shears_m) < 2:
            opening_m -= step_m
            if opening_m < step_m or not _move_gripper(gripper, opening_m, step_m):
                raise CalibrationError(
                    f"The gripper closed to {1000 * opening_m:.1f} mm, and the gel detected no "
                    "contact. Put the bar between the gel's markers and the other pad, and retry."
                )
            shear_m = measure_mean_shear_m()
            contact_shears_m = (
                [*contact_shears_m, shear_m]
                if shear_m > max(2 * noise_m, MIN_CONTACT_SHEAR_M)
                else []
            )
    finally:
        _move_gripper(gripper, start_m, step_m)
    # Extrapolate the two contact measurements linearly to zero shear.
    first_m, second_m = contact_shears_m
    steps_back = round(min(second_m / max(second_m - first_m, 1e-12), 3))
    return opening_m + steps_back * step_m


def _move_gripper(gripper: Any, opening_m: float, step_m: float) -> bool:
    """Command `opening_m`, and return whether the fingers reached it before they stalled."""
    gripper.send(np.array([opening_m]))
    min_error_m, progress_s = np.inf, time.monotonic()
    while min_error_m > step_m / 2 and time.monotonic() - progress_s < STALL_TIMEOUT_S:
        error_m = abs(collect_signal(gripper, GRIPPER_JOINTS, 0.0)[-1, 0] - opening_m)
        if error_m < min_error_m:
            min_error_m, progress_s = error_m, time.monotonic()
    return min_error_m <= step_m / 2


def _teach_position(arm: Any, instruction: str, operator: Operator) -> Array:
    """Prompt with `instruction` until the arm is stationary, and return the tool position (3,)."""
    while True:
        operator.prompt_text(f"{instruction}, then press Enter.")
        positions_m = collect_signal(arm, ARM_POSE, SAMPLE_WINDOW_S, min_count=3)[:, :3]
        if np.ptp(positions_m, axis=0).max() <= MAX_POSITION_RANGE_M:
            return positions_m.mean(axis=0)
        operator.show_message("The arm was still moving.")
