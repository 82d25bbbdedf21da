"""Access to third-party recordings, which are not bundled because of their licences."""

import os
from pathlib import Path

import pytest


def get_sample_path(name):
    if not (directory := os.environ.get("SEPARATION_SAMPLES")):
        pytest.skip("SEPARATION_SAMPLES is not set")
    return Path(directory) / name
