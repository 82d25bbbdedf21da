"""A pytest plugin that reruns a failed test only if the machine stalled while it ran.

A stall correctly trips the product's timeouts. Any other failure is reported at once, so an
intermittent bug is not hidden. The heartbeat is a process, since a test that holds the GIL would
delay a thread.
"""

import subprocess
import sys
import tempfile

import pytest

MAX_RERUN_COUNT = 2
MAX_CPU_COUNT = 8
PERIOD_S = 0.01
MIN_STALL_S = 0.05
"""Shortest stall that permits a rerun: the 200 ms stop limit minus the 150 ms timeouts."""
HEARTBEAT_PROGRAM = f"""
import os, sys, threading, time

def watch_cpu(cpu):
    if cpu is not None:  # A hypervisor can stall one virtual CPU alone.
        os.sched_setaffinity(0, [cpu])
    previous_s = time.monotonic()
    while True:
        time.sleep({PERIOD_S})
        now_s = time.monotonic()
        if (stall_s := now_s - previous_s - {PERIOD_S}) > {MIN_STALL_S}:
            os.write(1, b"%f " % stall_s)
        previous_s = now_s

cpus = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else [None]
for cpu in cpus[:{MAX_CPU_COUNT}]:
    threading.Thread(target=watch_cpu, args=(cpu,), daemon=True).start()
sys.stdin.read()  # Returns when pytest ends.
"""


class StallReruns:
    def __init__(self):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._start_index = 0
        self.heartbeat = subprocess.Popen(
            [sys.executable, "-I", "-c", HEARTBEAT_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=self._log,
            start_new_session=True,
        )

    def read_stalls_s(self):
        """Return the duration of each stall since the current test attempt started."""
        self._log.seek(0)
        return [float(line) for line in self._log.read().split()][self._start_index :]

    def pytest_collection_modifyitems(self, items):
        marker = pytest.mark.flaky(
            reruns=MAX_RERUN_COUNT, condition=lambda: bool(self.read_stalls_s())
        )
        for item in items:
            item.add_marker(marker, append=False)  # First, so it overrides any other `flaky`.

    def pytest_runtest_logstart(self):
        self._start_index += len(self.read_stalls_s())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        report = yield
        if report.failed and (stalls_s := self.read_stalls_s()):
            report.sections.append(("Machine stalls", f"The longest took {max(stalls_s):.3f} s."))
        return report

    def pytest_unconfigure(self):
        self.heartbeat.kill()
        self.heartbeat.communicate()
        self._log.close()


def pytest_configure(config):
    if not config.option.usepdb:  # pytest-rerunfailures refuses to run with --pdb.
        config.pluginmanager.register(StallReruns(), "stall_reruns_instance")
