"""Registration of the re-grasp task."""

from separation.hardware.lift import LIFT, SHEAR_SAMPLES
from separation.hardware.robot_config import BUNDLED_ROBOTS
from separation.hardware.signals import GEL_SHEAR
from separation.policies.runtime.task_spec import TaskSpec

TASK_SPEC = TaskSpec(
    name="regrasp",
    default_robot_file=BUNDLED_ROBOTS / "regrasp.yaml",
    default_policy="regrasp",
    hardware_policy="regrasp-2f85",
    controller="separation.policies.regrasp.controller:RegraspController",
    world="separation.sim_bridge.regrasp.world:build_world",
    environment="separation.sim_bridge.regrasp.environment:RegraspEnv",
    evaluation="separation.policies.regrasp.evaluate:evaluate",
    evaluation_table="separation.policies.regrasp.evaluate:format_table",
    comparison_check="separation.policies.regrasp.comparison:check_comparable",
    recipes="separation.policies.regrasp.config:RECIPES",
    training="separation.policies.regrasp.train:train",
    study="separation.policies.regrasp.baseline.study:run_study",
    report_plots="separation.analysis.regrasp.report:REPORT",
    renderer="separation.viewer.regrasp:create_renderer",
    start_check="separation.policies.regrasp.start_check:check_start_readings",
    cell_check="separation.commissioning.regrasp:check_tool_pose",
    cell_calibration="separation.commissioning.regrasp:calibrate_cell",
    policy_input_names=((GEL_SHEAR, SHEAR_SAMPLES),),
    mean_metrics=("attempts", "excess_force"),
    phase_repeat_metrics=(("attempts", LIFT),),
)
