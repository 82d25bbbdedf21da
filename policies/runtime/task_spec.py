"""`TaskSpec`: the interface between a task and the nodes, reports and commands that run it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from separation.core.config import Range
from separation.core.errors import ConfigError, SeparationError
from separation.sim_bridge.profiles import DEFAULT_PROFILE, load_profile

if TYPE_CHECKING:
    from separation.hardware.robot_config import RobotConfig
    from separation.policies.runtime.controller import Controller
    from separation.policies.runtime.policy_file import Policy
    from separation.sim_bridge.world import World
    from separation.viewer.scene import SceneRenderer


class TaskPluginError(SeparationError):
    """A task's plug-in cannot be imported, or lacks a component that a command needs."""


@contextmanager
def translate_import_errors(task_name: str, import_string: str) -> Iterator[None]:
    """Convert any exception from importing a plug-in's code to a one-line `TaskPluginError`."""
    try:
        yield
    except SeparationError:
        raise
    except Exception as error:
        # An extension module can wrap a KeyboardInterrupt in another exception during import.
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from error
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise TaskPluginError(
            f"The task {task_name} cannot import {import_string} ({cause}). "
            "Repair or reinstall the package that provides it."
        ) from error


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """Description of one task, registered in the entry-point group `separation.tasks`.

    Components are import strings (`module:attribute`), so that a process imports only those that
    it calls. docs/task-plugins.md gives their signatures.
    """

    name: str
    """The task's name. Equals the entry point's name, and `task` in robot files and metadata."""
    default_robot_file: Path
    """The robot file used without `--robot`. POLICY_NAME.yaml beside it takes precedence."""
    default_policy: str
    """A bundled policy's name, or the absolute path of a policy file."""
    hardware_policy: str | None = None
    """The policy that replaces `default_policy` when the drivers are real or emulated."""

    controller: str
    world: str
    randomisation: str | None = None
    environment: str | None = None
    evaluation: str | None = None
    evaluation_table: str | None = None
    comparison_check: str | None = None
    recipes: str | None = None
    training: str | None = None
    study: str | None = None
    renderer: str | None = None
    report_plots: str | None = None
    robot_section: str | None = None
    file_embedder: str | None = None
    trained_robot: str | None = None
    start_check: str | None = None
    cell_check: str | None = None
    cell_calibration: str | None = None

    evaluation_options: tuple[str, ...] = ()
    """Optional `separation evaluate` options that `evaluation` accepts as keyword arguments."""
    policy_input_names: tuple[tuple[str, str], ...] = ()
    """(signal, policy input) pairs, for a sensor signal that a policy takes under another name."""
    ground_truth_signals: tuple[str, ...] = ()
    """The keys of `World.get_true_signals`, which the recorder adds to simulated trials."""
    mean_metrics: tuple[str, ...] = ()
    """Metrics whose mean over the successful trials is reported as `mean_<name>`."""
    phase_repeat_metrics: tuple[tuple[str, str], ...] = ()
    """(metric, phase) pairs. The metric is the number of times that the phase was re-entered."""
    operator_steps: tuple[tuple[str, str], ...] = ()
    """(phase, instruction) pairs. On hardware, the phase starts once the operator confirms."""

    def load_component(self, field_name: str) -> Any:
        """Import and return the object that the import string in `field_name` refers to."""
        if (import_string := getattr(self, field_name)) is None:
            raise TaskPluginError(
                f"The task {self.name} has no {field_name}. Set {field_name} in its TaskSpec."
            )
        with translate_import_errors(self.name, import_string):
            return resolve_name(import_string)

    def get_default_policy(self, real: bool) -> str:
        return (real and self.hardware_policy) or self.default_policy

    def create_controller(
        self, policy: "Policy", robot: "RobotConfig", target: int | None
    ) -> "Controller":
        """Check that `policy` supports `robot` and `target`, and return its controller."""
        policy.check_compatibility(robot)
        policy.check_target(target)
        self.check_robot_section(robot)
        return self.load_component("controller")(policy, self.embed_files(robot), target)

    def check_robot_section(self, robot: "RobotConfig") -> None:
        """Raise `ConfigError` if `robot.task_config` does not match `robot_section`."""
        if self.robot_section:
            section_type = self.load_component("robot_section")
            section_type.parse(robot.task_config or {}, "The robot file's task_config")
        elif robot.task_config is not None:
            raise ConfigError(f"The task {self.name} has no task_config. Remove that section.")

    def embed_files(self, robot: "RobotConfig") -> "RobotConfig":
        """Return `robot` with references to model and mesh files replaced by their content."""
        if self.file_embedder and robot.needs_files:
            return self.load_component("file_embedder")(robot)
        return robot

    def get_trained_robot(self, policy: "Policy") -> "RobotConfig | None":
        """Return the robot config stored in the metadata of `policy`, if there is one."""
        return self.load_component("trained_robot")(policy) if self.trained_robot else None

    def load_profile_ranges(self, profile: str) -> dict[str, Range]:
        """Return the validated randomisation ranges that a bundled profile or a YAML file sets."""
        if profile == DEFAULT_PROFILE:
            return {}
        if self.randomisation is None:
            raise ConfigError(f"The task {self.name} has no profiles. Leave out --profile.")
        return load_profile(profile, self.load_component("randomisation")).randomisation

    def create_world(
        self, robot: "RobotConfig", profile_ranges: Mapping[str, Range] | None = None
    ) -> "World":
        """Return the simulated world, with the result of `load_profile_ranges` if it is given."""
        if not profile_ranges:
            return self.load_component("world")(robot)
        randomisation = self.load_component("randomisation")(**profile_ranges)
        return self.load_component("world")(robot, randomisation)

    def make_environment(self, **options: Any) -> Any:
        return self.load_component("environment")(**options)

    def create_renderer(self, robot: "RobotConfig") -> "SceneRenderer":
        return self.load_component("renderer")(robot)

    def evaluate(
        self, policy: "Policy", episodes: int | None, seed: int, target: int | None, **options: Any
    ) -> dict[str, Any]:
        """Evaluate `policy` without ROS. `episodes=None` selects the task's default count."""
        return self.load_component("evaluation")(policy, episodes, seed, target, **options)

    def format_evaluation_table(self, result: dict[str, Any]) -> list[list[str]]:
        """Return the result of `evaluate` as table rows, with the header first."""
        return self.load_component("evaluation_table")(result)

    def check_comparable(self, first: "Policy", second: "Policy", **options: Any) -> None:
        """Raise `ConfigError` if `evaluate` would give the two policies different episodes."""
        if self.comparison_check:
            self.load_component("comparison_check")(first, second, **options)

    def load_recipes(self) -> dict[str, Any]:
        """Return the training recipes (frozen dataclasses) by name."""
        return self.load_component("recipes") if self.recipes else {}

    def train(self, recipe: Any, output_directory: Path) -> "Policy":
        """Train one of the task's recipes, resuming from any checkpoints, and export the policy."""
        return self.load_component("training")(recipe, output_directory)

    def run_study(
        self,
        output_directory: Path,
        policy: "Policy",
        episodes: int | None,
        seed: int,
        steps: int | None,
    ) -> dict[str, Any]:
        """Reproduce the task's paper. The result has the keys `caption`, `table` and `files`."""
        return self.load_component("study")(output_directory, policy, episodes, seed, steps)
