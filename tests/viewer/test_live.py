"""`--view` on a run in real time."""

import os

import psutil
from rclpy.qos import ReliabilityPolicy

from separation.trials import topics
from tests.browser import open_browser
from tests.graph import Run, monitor_graph, wait_until, write_relaxed_timeout_config
from tests.viewer.runs import (
    MARKUP,
    build_command_without,
    find_viewer_process,
    list_listening_addresses,
    parse_viewer_url,
    read_table,
)


def test_live_view_follows_run_and_suspended_viewer_does_not_block(tmp_path):
    robot = write_relaxed_timeout_config(tmp_path, "regrasp")
    arguments = "sim", "--robot", robot, "--trials", 0, "--view", "--json", "--out", tmp_path
    with Run(*arguments, "--namespace", "seen") as run, monitor_graph("/seen") as monitor:
        run.wait_for("Watch at")
        viewer, node = find_viewer_process(run), monitor.node
        assert [host for host, _ in list_listening_addresses(viewer)] == ["127.0.0.1"]
        assert min(os.getpriority(os.PRIO_PROCESS, t.id) for t in viewer.threads()) >= 10

        def list_viewer_reliabilities(topic):
            peers = node.get_subscriptions_info_by_topic(topic)
            return [peer.qos_profile.reliability for peer in peers if peer.node_name == "viewer"]

        for topic in ("gel/shear", "arm/tcp_pose", topics.POLICY_ESTIMATES, topics.TRUTH):
            assert monitor.wait_until(lambda t=topic: list_viewer_reliabilities(t)) == [
                ReliabilityPolicy.BEST_EFFORT
            ]
        published = node.get_publisher_names_and_types_by_node("viewer", "/seen")
        assert {name for name, _ in published} <= {"/parameter_events"}
        assert node.get_client_names_and_types_by_node("viewer", "/seen") == []

        viewer.suspend()
        monitor.start_trial(condition=MARKUP)
        assert monitor.wait_for_phase("lift")
        monitor.wait_until(lambda: monitor.tick.estimates)
        assert viewer.status() == psutil.STATUS_STOPPED
        assert monitor.trial.fault is None
        monitor.call_service(topics.SAFETY_STOP)
        monitor.wait_for_trial_end()
        viewer.resume()

        with open_browser(760, 480) as session:
            page = session.page
            page.goto(parse_viewer_url(run.stderr))
            stopped = ["Latched. Stopped by safety/stop."]
            wait_until(lambda: read_table(page, "status").get("Safety") == stopped)
            wait_until(lambda: read_table(page, "status").get("Phase") == ["ended"])
            assert MARKUP in read_table(page, "status")["Trial"][0]
            wait_until(
                lambda: (
                    read_table(page, "beliefs")["Weight"][1] == f"{monitor.truth['weight_n']:.2f} N"
                )
            )
            monitor.call_until_accepted(topics.SAFETY_REARM)
            wait_until(lambda: read_table(page, "status")["Safety"] == ["Armed"])
            assert session.errors == []
            assert session.list_requested_hosts() == {"127.0.0.1"}

        viewer.suspend()
        status, result = run.wait_for_exit(interrupt=True)
        assert (status, result["stopped"]) == (130, "The run was interrupted.")
        assert run.list_live_processes() == []


def test_live_view_killed_viewer_does_not_end_run(tmp_path):
    arguments = "sim", "--trials", 1, "--lockstep", "--view", "--json"
    with Run(*arguments, "--out", tmp_path) as run:

        def try_find_viewer():
            try:
                return find_viewer_process(run)
            except (ValueError, IndexError, psutil.Error):
                return None

        wait_until(try_find_viewer).kill()
        status, result = run.wait_for_exit()
        assert (status, result["episodes"], result["faults"]) == (0, 1, 0)
        assert "The viewer has stopped. The run goes on" in run.stderr


def test_live_view_without_extra_exits_before_starting(tmp_path):
    with Run(
        "sim", "--view", "--out", tmp_path / "out", command=build_command_without("viser")
    ) as run:
        assert run.wait_for_exit() == (1, "")
        (line,) = run.stderr.splitlines()
        assert "pip install -e '.[view]'" in line
    assert not (tmp_path / "out").exists()
