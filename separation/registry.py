"""Discovery of tasks through the entry-point group `separation.tasks`."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoints, entry_points

from separation.core.errors import ConfigError
from separation.policies.runtime.task_spec import TaskPluginError, TaskSpec, translate_import_errors

__all__ = ["DEFAULT_TASK", "TASKS", "TaskPluginError", "TaskSpec", "find_task"]

ENTRY_POINT_GROUP = "separation.tasks"
DEFAULT_TASK = "pellets"
"""Used when the command line names no task, robot file or policy."""


class TaskRegistry(Mapping[str, TaskSpec]):
    """The installed tasks by name. A task's module is imported only when it is looked up."""

    @cached_property
    def _entry_points(self) -> EntryPoints:
        return entry_points(group=ENTRY_POINT_GROUP)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._entry_points.names))

    def __len__(self) -> int:
        return len(self._entry_points.names)

    def __contains__(self, name: object) -> bool:
        return name in self._entry_points.names

    def __getitem__(self, name: str) -> TaskSpec:
        entry_point = self._entry_points[name]
        if len(targets := {e.value for e in self._entry_points.select(name=name)}) > 1:
            raise TaskPluginError(
                f"The task {name} is registered more than once: {', '.join(sorted(targets))}. "
                "Uninstall or rename all but one."
            )
        with translate_import_errors(name, entry_point.value):
            task = entry_point.load()
        if not isinstance(task, TaskSpec) or task.name != name:
            raise TaskPluginError(
                f"The entry point {name} = {entry_point.value} is not a TaskSpec with "
                f"name={name!r}. Correct the package that provides it."
            )
        return task


TASKS = TaskRegistry()


def find_task(name: str) -> TaskSpec:
    """Return the task called `name`, or raise `ConfigError` with the installed tasks' names."""
    if not TASKS:
        raise TaskPluginError(
            f"No task is registered in the entry-point group {ENTRY_POINT_GROUP}. "
            "Reinstall separation with pip, or rebuild it with colcon."
        )
    if name not in TASKS:
        raise ConfigError(f"There is no task {name!r}. Choose one of: {', '.join(TASKS)}.")
    return TASKS[name]
