import os
import subprocess
import sys


def test_policy_load_starts_no_telemetry(tmp_path):
    """With telemetry on, ONNX Runtime writes an identifier and an event queue under HOME."""
    unset = ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    code = (
        "import os; from separation.policies.runtime.policy_file import Policy; Policy('regrasp'); "
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    command = [sys.executable, "-c", code]
    subprocess.run(command, env=environment | {"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
