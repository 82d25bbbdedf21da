import json

import numpy as np

from separation.cli.main import main


def test_grasps_same_seed_generates_identical_banks(tmp_path, monkeypatch, capsys):
    joint_angles = []
    for cache in "ab":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        assert main(["grasps", "--size", "3", "--seed", "5", "--json"]) == 0
        banks = json.loads(capsys.readouterr().out)
        joint_angles.append(
            [np.load(banks[name]["path"])["hand_rad"] for name in ("training", "evaluation")]
        )
    assert np.array_equal(*joint_angles)
    assert not np.array_equal(*joint_angles[0])


def test_grasps_invalid_size_or_unwritable_cache_exits_with_one_line_error(
    tmp_path, monkeypatch, capsys
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert (main(["grasps", "--size", "0"]), main(["grasps", "--size", "1"])) == (1, 1)
    bad_size, unwritable = capsys.readouterr().err.splitlines()
    assert "--size from 1" in bad_size
    assert "XDG_CACHE_HOME" in unwritable
