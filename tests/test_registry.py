"""Task discovery, with a plug-in distribution that each test installs in a temporary directory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from separation.cli.main import main
from separation.core.errors import ConfigError
from separation.hardware.robot_config import load_bundled_robot
from separation.policies.runtime.policy_file import Policy
from separation.registry import TASKS, TaskPluginError, find_task
from separation.trials.options import SimOptions
from separation.trials.policy_selection import resolve_robot_and_policy
from tests.policies.stubs import write_stub_policy

PLUGIN_SOURCE = """
from dataclasses import dataclass
from pathlib import Path

from separation.core.config import Config
from separation.policies.runtime.policy_file import Policy
from separation.registry import TaskSpec

class JugglingConfig(Config):
    ball_count: int = 3

@dataclass(frozen=True)
class Recipe:
    name: str = "juggling"

RECIPES = {"juggling": Recipe(), "fine-tune": Recipe()}

def evaluate(policy, episodes, seed, target):
    return {"task": "juggling", "episodes": episodes}

def train(recipe, output_directory):
    return Policy(TASK_SPEC.default_policy)

def create_controller(policy, robot, target):
    return JugglingConfig(**robot.task_config)

TASK_SPEC = TaskSpec(
    name="juggling",
    default_robot_file=Path(__file__).with_name("robot.yaml"),
    default_policy=str(Path(__file__).with_name("juggler.onnx")),
    controller="juggling_plugin:create_controller",
    world="juggling_plugin:missing_function",
    evaluation="juggling_plugin:evaluate",
    recipes="juggling_plugin:RECIPES",
    training="juggling_plugin:train",
    robot_section="juggling_plugin:JugglingConfig",
)
"""


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    def install_distribution(source=PLUGIN_SOURCE, name="juggling"):
        (metadata_directory := tmp_path / "juggling_plugin-1.0.dist-info").mkdir()
        (metadata_directory / "METADATA").write_text("Name: juggling-plugin\nVersion: 1.0\n")
        (metadata_directory / "entry_points.txt").write_text(
            f"[separation.tasks]\n{name} = juggling_plugin:TASK_SPEC\n"
        )
        (tmp_path / "juggling_plugin.py").write_text(source)
        write_stub_policy(tmp_path / "juggler.onnx", task="juggling")
        robot = load_bundled_robot("pellets").model_dump(mode="json", exclude_none=True)
        robot |= {"task": "juggling", "task_config": {"ball_count": 5}}
        (tmp_path / "robot.yaml").write_text(json.dumps(robot))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.chdir(tmp_path)
        vars(TASKS).clear()  # Clear the cached entry points.

    yield install_distribution
    vars(TASKS).clear()
    sys.modules.pop("juggling_plugin", None)


@pytest.mark.parametrize("name", ["pellets", "regrasp"])
def test_bundled_task_import_strings_resolve(name):
    task = find_task(name)
    components = [key for key, value in vars(task).items() if str(value).startswith("separation.")]
    assert {"controller", "world", "training", "renderer"} <= set(components)
    assert all(task.load_component(key) for key in components)


def test_colcon_and_pip_register_same_entry_points():
    root = Path(__file__).parents[1]
    setup_source = (root / "ros2_ws/src/separation/setup.py").read_text()
    for name in ("pellets", "regrasp"):
        target = f"separation.policies.{name}.task_spec:TASK_SPEC"
        assert f'"{name} = {target}"' in setup_source
        assert f'{name} = "{target}"' in (root / "pyproject.toml").read_text()


def test_find_task_imports_only_requested_spec(install_plugin, tmp_path):
    install_plugin()
    code = "import sys, separation.registry as r; r.find_task('regrasp'); print(*sys.modules)"
    python_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    modules = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": python_path}, text=True
    ).split()
    assert "separation.policies.regrasp.task_spec" in modules
    assert not {"juggling_plugin", "separation.policies.pellets", "mujoco", "torch"} & set(modules)


def test_plugin_task_provides_defaults_and_robot_section(install_plugin, tmp_path):
    install_plugin()
    path, robot, policy = resolve_robot_and_policy(SimOptions(task="juggling"))
    assert (path, policy.path) == (tmp_path / "robot.yaml", tmp_path / "juggler.onnx")
    task = find_task("juggling")
    assert task.create_controller(policy, robot, 1).ball_count == 5
    with pytest.raises(ConfigError, match="task_config: balls is not a known key"):
        task.create_controller(policy, robot.model_copy(update={"task_config": {"balls": 5}}), 1)


def test_task_without_robot_section_rejects_task_config():
    robot = load_bundled_robot("pellets").model_copy(update={"task_config": {"ball_count": 5}})
    with pytest.raises(ConfigError, match="has no task_config"):
        find_task("pellets").create_controller(Policy("pellets"), robot, 1)


def test_cli_evaluates_and_trains_plugin_task(install_plugin, capsys):
    install_plugin()
    assert main(["evaluate", "juggler.onnx", "--episodes", "7", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] == 7
    assert main(["train", "juggling-fine-tune"]) == 0  # `fine-tune` is a pellet recipe.
    assert "juggler.onnx" in capsys.readouterr().out


def test_plugin_missing_component_error_names_it(install_plugin):
    install_plugin()
    with pytest.raises(TaskPluginError, match="juggling has no environment"):
        find_task("juggling").make_environment()
    with pytest.raises(TaskPluginError, match="cannot import juggling_plugin:missing_function"):
        find_task("juggling").create_world(None)


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("import missing_library", "No module named 'missing_library'"),
        ("def broken(:", "SyntaxError"),
        ("raise RuntimeError('two\\nlines')", "RuntimeError: two lines"),
        ("TASK_SPEC = 1", "is not a TaskSpec"),
        (PLUGIN_SOURCE.replace('name="juggling"', 'name="other"'), "with name='juggling'"),
    ],
    ids=["dependency", "syntax", "exception", "type", "name"],
)
def test_broken_plugin_gives_one_line_error_and_other_tasks_work(
    install_plugin, source, expected_text, capsys
):
    install_plugin(source)
    assert main(["sim", "--task", "juggling"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_text in line
    assert main(["train", "--help"]) == 0
    output, errors = capsys.readouterr()
    assert errors.splitlines() == [line.replace("error:", "warning:", 1)]
    assert "pellets" in output
    assert "regrasp" in output
    _, robot, policy = resolve_robot_and_policy(SimOptions())
    assert find_task("pellets").create_controller(policy, robot, 1)


def test_task_name_registered_twice_is_rejected(install_plugin):
    install_plugin(name="regrasp")
    with pytest.raises(TaskPluginError, match="regrasp is registered more than once"):
        find_task("regrasp")
