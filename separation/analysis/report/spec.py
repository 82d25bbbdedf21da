"""The task-specific parts of the report, which `TaskSpec.report_plots` names."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from separation.analysis.report.plots import Plot, create_generic_plots
from separation.analysis.sim_to_real.spec import SimToRealSpec
from separation.core.errors import ConfigError
from separation.hardware.robot_config import RobotConfig
from separation.registry import find_task
from separation.trials.series import Series


@dataclass(frozen=True, kw_only=True)
class ReportSpec:
    """What one task adds to the report. The defaults give a generic report for any task."""

    create_plots: Callable[[Series, RobotConfig, int | None], Iterable[Plot]] = create_generic_plots
    """Returns the plots of one trial, given its ticks, its robot and its target."""
    describe_scene: Callable[[RobotConfig], str] = lambda robot: "default scene"
    """Names the manipulated object. Trials with different names are never pooled or compared."""
    verdicts: tuple[str, ...] = ()
    """The values of the policy's `verdict` estimate, in the row order of the verdict table."""
    sim_to_real: SimToRealSpec | None = None
    """The features and measures of the gap to simulation. None omits that analysis."""


def load_report_spec(task: str) -> ReportSpec:
    spec = find_task(task)
    return spec.load_component("report_plots") if spec.report_plots else ReportSpec()


def load_sim_to_real_spec(task: str) -> SimToRealSpec:
    if (spec := load_report_spec(task).sim_to_real) is None:
        raise ConfigError(f"The task {task} has no measures. Set sim_to_real in its ReportSpec.")
    return spec
