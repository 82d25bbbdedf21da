"""Tests of the suite's own pytest plugins, each run in a nested pytest process."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

INTERMITTENT_TEST = """
import signal, time
import pytest

attempts = []

@pytest.mark.flaky(reruns=5)
def test_fails_once(request):
    plugin = request.config.pluginmanager.get_plugin("stall_reruns_instance")
    attempts.append(None)
    if len(attempts) == 1 and {stall}:
        while not plugin.read_stalls_s():
            plugin.heartbeat.send_signal(signal.SIGSTOP)
            time.sleep(1.2)
            plugin.heartbeat.send_signal(signal.SIGCONT)
            time.sleep(0.2)
    assert len(attempts) > 1
"""
SIGINT_TEST = """
import subprocess, sys

def test_child_handles_sigint():
    program = "import signal; assert signal.getsignal(signal.SIGINT) != signal.SIG_IGN"
    subprocess.run([sys.executable, "-c", program], check=True)
"""


def run_pytest(directory, source, plugin, **kwargs):
    (directory / "test_nested.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "-p", plugin, directory]
    root = Path(__file__).parents[1]
    command += ["-c", root / "pyproject.toml", "-p", "no:cacheprovider"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, **kwargs).stdout


@pytest.mark.parametrize(("stall", "expected"), [(True, "1 passed, 1 rerun"), (False, "1 failed")])
def test_stall_reruns_failed_test_reruns_only_after_stall(tmp_path, stall, expected):
    output = run_pytest(tmp_path, INTERMITTENT_TEST.format(stall=stall), "tests.stall_reruns")
    assert expected in output.splitlines()[-1]


def test_conftest_inherited_ignored_sigint_is_reset_for_children(tmp_path):
    def ignore_sigint():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    output = run_pytest(tmp_path, SIGINT_TEST, "tests.conftest", preexec_fn=ignore_sigint)
    assert "1 passed" in output
