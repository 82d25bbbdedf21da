"""Input beyond each documented limit gives a one-line error, under an address-space limit."""

import subprocess
import sys

import onnx

from separation.policies.runtime.policy_file import find_policy

MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
from separation.core.errors import SeparationError
from separation.hardware.robot_config import load_robot
from separation.hardware.tactile.tekscan_export import read_export
from separation.policies.runtime.policy_file import Policy
from separation.trials.record import load_trial

readers = {
    ".yaml": load_robot,
    ".asf": read_export,
    ".onnx": Policy,
    ".json": lambda path: load_trial(path.parent),
}
Policy("regrasp")  # Allocate ONNX Runtime's threads before setting the limit.
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (100 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in map(Path, sys.argv[1:]):
    try:
        readers[path.suffix](path)
    except SeparationError as error:
        print(error)
"""
OVERSIZED_BYTES = 1 << 30
NESTED_ALIASES = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 3}]\n" for n in range(1, 5))
CASES = {
    "large.yaml": (OVERSIZED_BYTES, "over 256 kB"),
    "deep.yaml": ("[" * 100_000, "nested over 16"),
    "aliases.yaml": ("a: &a 0\nb: [" + "*a, " * 13 + "]", "over 12 aliases"),
    "unfolding.yaml": ("a0: &a0 [" + "0, " * 1000 + "]\n" + NESTED_ALIASES, "over 20000 values"),
    "loop.yaml": ("a: &a [*a]", "over 20000 values"),
    "large.asf": (OVERSIZED_BYTES, "over 256 MB"),
    "preamble.asf": ("A note\n" * 1000 + "Frame 1\n1,2\n", "among its first 1000"),
    "wide.asf": (200 << 20, "over 65536 characters"),
    "tall.asf": ("Frame 1\n" + "1,2\n" * 1_000_000, "over 4096 rows"),
    "large.onnx": (OVERSIZED_BYTES, "over 256 MB"),
    "wordy.onnx": ("[" + "0," * (3 << 20) + "0]", "over 4 MB"),
    "deep.onnx": ("[" * 100_000, "damaged"),
    "trial.json": ("[" * 100_000, "damaged"),
}


def test_oversized_input_is_rejected_within_100_mb(tmp_path):
    for name, (content, _) in CASES.items():
        if isinstance(content, int):
            with (tmp_path / name).open("wb") as file:
                file.truncate(content)
        elif name.endswith(".onnx"):
            model = onnx.load(find_policy("regrasp"))
            onnx.helper.set_model_props(model, {"separation": content})
            onnx.save(model, tmp_path / name)
        else:
            (tmp_path / name).write_text(content)
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *(tmp_path / name for name in CASES)]
    lines = subprocess.check_output(command, text=True).splitlines()
    for line, (name, (_, expected_message)) in zip(lines, CASES.items(), strict=True):
        assert name in line
        assert expected_message in line
