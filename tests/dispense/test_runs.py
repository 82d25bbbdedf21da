"""Orders over real DDS, with processes killed during a delivery."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from separation.cli.main import main
from separation.core.errors import RequestRejectedError
from separation.dispense.order_state import OrderState
from separation.policies.runtime.policy_file import Policy
from separation.trials import topics
from separation.trials.record import load_trial
from separation.trials.storage import find_trials
from tests.dispense.orders import (
    EVERY_RATE,
    copy_bundled_policy,
    create_order_state,
    write_constant_count_policy,
)
from tests.graph import (
    Run,
    monitor_graph,
    read_bag,
    run_cli,
    run_json,
    wait_until,
    write_relaxed_timeout_config,
)
from tests.ros.nodes.emulated import start_emulators


def kill_run(run):
    """Kill every process of the run at once with SIGKILL, to imitate a power failure."""
    for process in (*run.find_nodes().values(), run.process):
        process.kill()
    run.process.wait()
    wait_until(lambda: not run.list_live_processes())


def test_resume_after_kill_during_delivery_completes_order(tmp_path):
    policy = copy_bundled_policy(tmp_path / "p.onnx", **EVERY_RATE)
    order = ("dispense", 12, "--policy", policy, "--out", tmp_path)
    with Run(*order) as run:
        run.wait_for("Ready")
        (path,) = tmp_path.glob("*/order.json")
        node = run.find_nodes()["trial"]

        def suspend_during_later_delivery():
            node.suspend()
            if (order_state := OrderState.read(path)).delivered and order_state.uncertain:
                return order_state
            node.resume()
            return None

        wait_until(suspend_during_later_delivery, lambda: time.sleep(0.005))
        kill_run(run)
    interrupted = OrderState.read(path)
    result = run_json(*order, "--resume", path.parent, "--in-tray", 10)
    assert (result["orders"], result["delivered"], result["uncertain"]) == (1, 12, 0)

    grasps = OrderState.read(path).grasps
    assert grasps[: len(interrupted.grasps)] == interrupted.grasps
    trials = [load_trial(bag) for bag in find_trials(tmp_path)]
    assert [(t.id, t.index) for t in trials] == [(g.trial, i) for i, g in enumerate(grasps)]
    dispensed_count = 0
    for grasp, trial in list(zip(grasps, trials, strict=True))[len(interrupted.grasps) :]:
        statuses = read_bag(tmp_path / trial.id)[f"/{topics.ORDER_STATUS}"]
        to_tray = any(json.loads(message.data)["uncertain"] for message in statuses)
        assert to_tray == (grasp.status == "delivered") == (trial.estimates["verdict"] == "done")
        dispensed_count += to_tray * trial.metrics["count"]
    new_grasps = grasps[len(interrupted.grasps) :]
    assert dispensed_count == sum(g.true_count for g in new_grasps if g.status == "delivered")
    assert (result["exact_rate"], result["true_count"]) == (None, None)


def test_empty_box_ends_order_with_resume_command(tmp_path):
    rates = {"1": dict.fromkeys(("episodes", "successes", "done", "done_successes"), 1000)}
    policy = write_constant_count_policy(tmp_path / "p.onnx", 0, measured_rates=rates)
    process = run_cli("dispense", 2, "--policy", policy, "--out", tmp_path, "--json")
    result = json.loads(process.stdout)
    assert (process.returncode, result["delivered"], len(result["trials"])) == (1, 0, 5)
    assert "error: The box seems empty" in process.stderr
    assert f"--resume {result['folder']}" in process.stderr


def test_operator_order_crash_over_tray_keeps_grip_and_resumes(tmp_path, capsys):
    policy, output_directory = write_constant_count_policy(tmp_path / "p.onnx", 1), tmp_path / "out"
    with (
        start_emulators("pellets", tmp_path, write_relaxed_timeout_config(tmp_path)) as robot_file,
        Run("operate", stdin=subprocess.PIPE) as console,
        monitor_graph(topics.HARDWARE_NAMESPACE) as graph,
    ):
        order = [
            "dispense",
            "1",
            "--json",
            "--robot",
            robot_file,
            "--policy",
            policy,
            "--out",
            output_directory,
        ]

        def answer_prompt(prompt, line=None):
            while prompt not in (shown := console.process.stdout.readline()):
                assert shown, f"The console ended before {prompt!r}."
            if line:
                print(line, file=console.process.stdin, flush=True)

        def read_stationary_targets():
            graph.wait_simulated_time(0.2)
            targets = graph.truth["targets"]
            graph.wait_simulated_time(0.3)
            assert graph.truth["targets"] == targets
            return targets

        def perform_grasp():
            print("box", file=console.process.stdin, flush=True)
            answer_prompt("Dive the open hand", "go")
            answer_prompt("Lift the hand out and stay over the box", "go")
            answer_prompt("Move the hand over the tray, then type tray.")
            return read_stationary_targets()

        def arm_robot(run):
            run.wait_for("Disarmed")
            graph.call_until_accepted(topics.SAFETY_REARM)
            answer_prompt("0 of 1 delivered. Move the hand over the box, then type box.")
            return read_stationary_targets()

        with Run(*order) as run:
            opened = arm_robot(run)
            gripping = perform_grasp()
            assert gripping != opened
            for service in (topics.JUDGE_TRIAL, topics.CONTINUE_TRIAL, topics.START_TRIAL):
                with pytest.raises(RequestRejectedError):
                    graph.call_service(service)
            (path,) = output_directory.glob("*/order.json")
            resume = list(map(str, [*order, "--resume", path.parent]))
            assert main([*resume, "--in-tray", "0"]) == 1
            assert "is running" in capsys.readouterr().err
            # Kill only the parent process. Its nodes detect that and exit.
            run.find_nodes()
            run.process.kill()
            wait_until(lambda: not run.list_live_processes())

        capsys.readouterr()
        assert main(resume) == 1
        output, errors = capsys.readouterr()
        assert (json.loads(output)["delivered"], json.loads(output)["uncertain"]) == (0, 1)
        assert "may or may not be in the tray. Count the tray" in errors

        with Run(*resume, "--in-tray", 0) as run:
            assert arm_robot(run) == gripping
            perform_grasp()
            print("tray", file=console.process.stdin, flush=True)
            status, result = run.wait_for_exit()
        assert graph.wait_until(read_stationary_targets)["hand"] == pytest.approx(
            opened["hand"], abs=0.01
        )
    assert (status, result["delivered"], result["exact_rate"]) == (0, 1, None)
    assert load_trial(Path(result["trials"][0]["bag"])).judged_by == "nobody"


def test_resume_hint_after_recount_omits_in_tray(tmp_path, capsys, monkeypatch):
    """Repeating the same --in-tray would discard later deliveries and dispense them again."""

    def deliver_one_part(run_config):
        order_state = OrderState.read(path)
        order_state.begin_grasp()
        order_state.accept_verdict("done")
        order_state.end_grasp(True, 7.0, 1)
        order_state.save(path)

    monkeypatch.setattr("separation.cli.orders.execute_run", deliver_one_part)
    monkeypatch.chdir(tmp_path)
    policy = Policy(write_constant_count_policy(tmp_path / "p.onnx", 1))
    create_order_state(3, policy_sha256=policy.sha256).save(path := tmp_path / "order.json")
    assert main(["dispense", "3", "--policy", "p.onnx", "--resume", ".", "--in-tray", "1"]) == 1
    output, errors = capsys.readouterr()
    assert "2 of 3 delivered" in output
    assert "The order had 0 of 3 delivered. Your count of 1" in errors
    assert "repeat the command without --in-tray" in errors
    stored = path.read_bytes()
    assert main(["dispense", "3", "--policy", "p.onnx", "--resume", ".", "--in-tray", "1"]) == 1
    assert "add --after-grasps 1" in capsys.readouterr().err
    assert path.read_bytes() == stored
