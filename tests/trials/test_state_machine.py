import pytest

from separation.core.errors import RequestRejectedError
from separation.trials.faults import DIVERGED, FaultCode
from separation.trials.record import NodeStatus, TickRecord, Trial
from separation.trials.state_machine import ANSWER_TIMEOUT_S, TrialStateMachine
from separation.trials.summary import summarise_trials
from tests.hardware.stubs import Clock

NODE_NAMES = ("cell", "policy", "recorder")
TRIAL = Trial(id="run/trial-0001", index=0, task="pellets", policy="p", policy_sha256="0")


def create_idle_machine(clock=None):
    machine = TrialStateMachine(
        {node_name: node_name for node_name in NODE_NAMES}, False, clock or Clock()
    )
    for node_name in NODE_NAMES:
        machine.on_status(node_name, NodeStatus(armed=True))
    return machine


def create_running_machine():
    machine = create_idle_machine()
    machine.start(TRIAL)
    for node_name in NODE_NAMES:
        assert machine.trial.state == "preparing"
        machine.on_status(node_name, NodeStatus(armed=True, trial=TRIAL.id))
    assert machine.trial.state == "running"
    return machine


def create_tick(phase, **overrides):
    fields = {"trial": TRIAL.id, "index": 0, "latency_ms": 1.0, "missed_ticks": 0, "estimates": {}}
    return TickRecord.model_construct(
        phase=phase, **(fields | {"waiting_for": None, "steps_done": 0} | overrides)
    )


@pytest.mark.parametrize(
    ("node_name", "status", "cause"),
    [
        ("cell", NodeStatus(), "disarmed"),
        (
            "recorder",
            NodeStatus(unmet_preconditions=("Nothing on skin/taxels.",)),
            "Nothing on skin",
        ),
        ("policy", NodeStatus(sim_time=True), "differ in use_sim_time"),
    ],
)
def test_start_unmet_precondition_raises_reason(node_name, status, cause):
    machine = create_idle_machine()
    machine.on_status(node_name, status)
    with pytest.raises(RequestRejectedError, match=cause):
        machine.start(TRIAL)


def test_update_unready_nodes_time_out_with_their_names():
    clock = Clock()
    machine = create_idle_machine(clock)
    machine.start(TRIAL)
    clock.now_s += ANSWER_TIMEOUT_S + 1
    machine.on_status("cell", NodeStatus(armed=True, trial=TRIAL.id))
    assert "policy and the recorder did not get ready" in machine.trial.fault


def test_estimates_are_stored_and_do_not_set_success():
    machine = create_running_machine()
    machine.on_tick(create_tick("hold", estimates={"verdict": "done"}))
    machine.set_outcome(None, "operator", {})
    machine.on_tick(create_tick("done"))
    trial = machine.trial
    assert (trial.estimates, trial.success, trial.judged_by) == (
        {"verdict": "done"},
        None,
        "nobody",
    )


def test_set_outcome_before_hold_is_rejected():
    machine = create_running_machine()
    with pytest.raises(RequestRejectedError, match="Wait for the hold"):
        machine.set_outcome(True, "operator", {})


def test_confirm_step_stale_tick_does_not_prompt_again():
    machine = create_running_machine()
    machine.on_tick(create_tick("close", waiting_for="Dive"))
    machine.confirm_step()
    machine.on_tick(create_tick("close", waiting_for="Dive"))
    with pytest.raises(RequestRejectedError, match="No trial is waiting"):
        machine.confirm_step()


def test_summarise_trials_fault_is_failure_and_unlabelled_is_unscored():
    trials = {"a": TRIAL.with_changes(success=True), "b": TRIAL.with_fault("Stopped."), "c": TRIAL}
    summary = summarise_trials("pellets", trials)
    assert (summary["episodes"], summary["success_rate"], summary["unjudged"]) == (2, 0.5, 1)
    assert [trial["fault"] for trial in summary["trials"]] == [None, "Stopped.", None]


def test_with_fault_during_hold_on_hardware_stays_unlabelled():
    trial = TRIAL.with_changes(source="hardware")
    assert trial.with_changes(phase="separate").with_fault("Stopped.").success is False
    assert trial.with_changes(phase="hold").with_fault("Stopped.").success is None


def test_set_outcome_by_operator_adds_regrasp_count():
    machine = create_running_machine()
    machine.trial = machine.trial.with_changes(task="regrasp")
    for phase in ["lift", "lift", "lower", "lift", "lower", "lift", "hold"]:
        machine.on_tick(create_tick(phase))
    machine.set_outcome(True, "operator", {})
    assert machine.trial.metrics == {"attempts": 2}


@pytest.mark.parametrize("code", [FaultCode.DIVERGED, FaultCode.OTHER])
def test_update_node_fault_takes_code_from_status_not_message(code):
    machine = create_running_machine()
    status = NodeStatus(trial=TRIAL.id, fault=DIVERGED.message, fault_code=code)
    machine.on_status("policy", NodeStatus.model_validate_json(status.model_dump_json()))
    machine.abort_trial("A later fault.", FaultCode.INTERRUPTED)
    assert (machine.trial.fault, machine.trial.fault_code) == (DIVERGED.message, code)
