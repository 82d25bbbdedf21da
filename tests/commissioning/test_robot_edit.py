import difflib
from pathlib import Path

import pytest

from separation.commissioning.robot_edit import apply_robot_changes, update_robot_file
from separation.core.errors import ConfigError
from separation.hardware.drivers.cell_devices import check_devices
from separation.hardware.robot_config import load_bundled_robot, load_robot

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "cell.yaml"
    path.write_bytes("# Jürgen's cell\n".encode() + (EXAMPLES / "regrasp-cell.yaml").read_bytes())
    return path


def test_update_robot_file_changes_only_given_lines_and_keeps_backups(path):
    path.chmod(0o640)
    (link := path.with_name("link.yaml")).symlink_to(path)
    states, copies = [], []
    for axis in ([0.001, 1.0], [1e-05, 1.0]):
        states.append(path.read_text())
        copies.append(update_robot_file(link, {"arm.bar.axis": axis}))
    assert [copy.read_text() for copy in copies] == states
    assert load_robot(link).arm.bar.axis == (1e-05, 1.0)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    changed = difflib.ndiff(states[0].splitlines(), path.read_text().splitlines())
    (line,) = [line for line in changed if line.startswith("+")]
    assert "axis: [1e-05, 1.0]" in line
    assert "#" in line


def test_update_robot_file_invalid_values_change_nothing(path):
    before = path.read_bytes()
    with pytest.raises(ConfigError, match="outside limits"):
        update_robot_file(path, {"arm.bar.centre_m": [1.0, 1.0, 1.0]})
    assert [(p, p.read_bytes()) for p in path.parent.iterdir()] == [(path, before)]


@pytest.mark.parametrize(("name", "trained"), [("pellets", "pellets"), ("regrasp", "regrasp-2f85")])
def test_example_robot_file_matches_bundled_robot_and_has_valid_drivers(name, trained):
    robot = load_robot(EXAMPLES / f"{name}-cell.yaml")
    if robot.arm:
        with pytest.raises(ConfigError, match="only an example"):
            check_devices(robot, EXAMPLES)
        robot = apply_robot_changes(robot, {"arm.driver.host": "127.0.0.1"})
    check_devices(robot, EXAMPLES)  # Validates the driver configs without opening a device.
    others = {device: {"driver", "model"} for device in robot.list_devices()} | {"policy": True}
    assert robot.model_dump(exclude=others) == load_bundled_robot(trained).model_dump(
        exclude=others
    )
