"""Registration of the pellet separation task."""

from separation.hardware.grasp import CLOSE, WITHDRAW
from separation.hardware.robot_config import BUNDLED_ROBOTS
from separation.hardware.signals import CONTACT_MAP
from separation.policies.runtime.task_spec import TaskSpec

TASK_SPEC = TaskSpec(
    name="pellets",
    default_robot_file=BUNDLED_ROBOTS / "pellets.yaml",
    default_policy="pellets",
    controller="separation.policies.pellets.controller:PelletController",
    world="separation.sim_bridge.pellets.world:build_world",
    randomisation="separation.sim_bridge.pellets.randomisation:Randomisation",
    environment="separation.sim_bridge.pellets.environment:PelletEnv",
    evaluation="separation.policies.pellets.evaluate:evaluate",
    evaluation_table="separation.policies.pellets.evaluate:format_table",
    comparison_check="separation.policies.pellets.comparison:check_comparable",
    recipes="separation.policies.pellets.config:RECIPES",
    training="separation.policies.pellets.train:train",
    study="separation.policies.pellets.baseline.study:run_study",
    report_plots="separation.analysis.pellets.report:REPORT",
    renderer="separation.viewer.pellets:create_renderer",
    file_embedder="separation.sim_bridge.pellets.scene:embed_model_files",
    trained_robot="separation.policies.pellets.compatibility:get_trained_robot",
    evaluation_options=("part",),
    ground_truth_signals=(CONTACT_MAP,),
    operator_steps=((CLOSE, "Dive the open hand into the box"), (WITHDRAW, "Lift the hand out")),
)
