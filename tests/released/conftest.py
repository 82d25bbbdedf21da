import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A writable copy of the files that release 0.1.0 (commit 56ea9cf) wrote.

    Only the paths in run.json were edited. The order used the pellet run's policy file, which is
    stored once. The protocol run has only the files that resuming reads.
    """
    directory = shutil.copytree(Path(__file__).parent / "v0_1_0", tmp_path / "released")
    shutil.copy(directory / "pellets/policy.onnx", directory / "order")
    monkeypatch.chdir(tmp_path)
    return directory
