import pytest

from separation.core.config import dump_yaml
from separation.core.errors import ConfigError
from separation.hardware.robot_config import BUNDLED_ROBOTS, load_bundled_robot, load_robot

TEXT = (BUNDLED_ROBOTS / "pellets.yaml").read_text()


def load(tmp_path, content):
    path = tmp_path / "robot.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_robot(path)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\n\n"),
        "---\n" + TEXT,
        TEXT.replace("max_speed_rad_s: 0.4", "max_speed_rad_s: 4e-1"),
        TEXT.replace("task: pellets", "task: Pellets"),
    ],
    ids=["byte-order mark", "UTF-16", "CRLF", "blank lines", "marker", "exponent", "capital"],
)
def test_load_robot_any_encoding_or_notation_gives_same_config(tmp_path, content):
    assert load(tmp_path, content) == load_bundled_robot("pellets")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_torque_nm", "max_torque", "hand.limits.max_torque is not a known key"),
        ("max_torque_nm: 0.5", "max_torque_nm: 0,5", "max_torque_nm is '0,5'"),
        ("max_torque_nm: 0.5", "max_torque_nm: .nan", "max_torque_nm is nan"),
        ("max_torque_nm: 0.5", "max_torque_nm: -1", "max_torque_nm is -1"),
        ("max_torque_nm: 0.5", "max_torque_nm: yes", "max_torque_nm is 'yes'"),
        ("max_torque_nm: 0.5", "max_torque_nm: true", "max_torque_nm is 'True'"),
        ("  rows: 4", "  <<: {cols: 4}\n  rows: 4\n  rows: 5", "rows is set twice"),
        ("  rows: 4", "  rows: !!bool 7", "impossible value"),
        ("# A DLR", "%YAML 1.3\n---\n# A DLR", "impossible value"),
        ("max_torque_nm: 0.5", "max_torque_nm: 0.5\n    max_torque_nm: 5", "set twice"),
        ("upper_rad: [0.5,", "upper_rad: [0,5,", "upper_rad has 7"),
        ("upper_rad: [0.5,", "upper_rad: [-0.6,", "must be below"),
        ("open_rad: [0.0,", "open_rad: [2.0,", "puts forefinger_1 at 2.0"),
        ("thumb_3]", "thumb_2]", "a name twice"),
        ("version: 1", "version: '1'", "version is a number, so write 1 without quotes"),
        ("task: pellets", "task:", "task has no value"),
        ("part: pellet", "part: {shape: , mass_kg: 1}", "part.shape has no value"),
        ("version: 1", "version: 2", "version 2, from a later release"),
        ("  rows: 4", "  rows: 2027-02-30", "rows is '2027-02-30'"),
        ("  rows: 4", "  rows: 1:30", "rows is '1:30'"),
        ("  rows", "\trows", "at line"),
        ("# A DLR", "My hand\n# A DLR", "not valid YAML at line"),
    ],
)
def test_load_robot_invalid_value_raises_one_line_error(tmp_path, old, new, cause):
    with pytest.raises(ConfigError, match=cause) as error:
        load(tmp_path, TEXT.replace(old, new, 1))
    assert "\n" not in str(error.value)


def create_alias_expansion():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else '0'] * 9)}]" for n in range(12)]
    return TEXT.replace("  rows: 4", "  driver:\n    " + "\n    ".join(lines) + "\n  rows: 4")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("#" * 300_000, "over 256 kB"),
        ("[" * 100_000, "nested"),
        (create_alias_expansion(), "alias"),
    ],
    ids=["size", "depth", "aliases"],
)
def test_load_robot_oversized_or_deep_file_raises(tmp_path, content, cause):
    with pytest.raises(ConfigError, match=cause):
        load(tmp_path, content)


@pytest.mark.parametrize("name", ["0", "15", "007", "1.0", "1_2", "12E45", "no", "2027-01-04"])
def test_unquoted_joint_name_keeps_its_spelling(tmp_path, name):
    robot = load(tmp_path, TEXT.replace("thumb_3]", f"{name}]"))
    assert robot.hand.joint_names[-1] == name
    assert load(tmp_path, dump_yaml(robot.model_dump(mode="json"))) == robot


def test_explicit_key_overrides_merged_key(tmp_path):
    robot = load(tmp_path, TEXT.replace("  rows: 4", "  <<: {rows: 9}\n  rows: 4"))
    assert robot == load_bundled_robot("pellets")
