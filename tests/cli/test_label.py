import io

import pytest

from separation.cli.main import main
from separation.trials.bag import BagWriter
from separation.trials.record import load_trial, save_trial
from tests.trials.test_state_machine import TRIAL


@pytest.fixture
def bags(tmp_path):
    ended = TRIAL.with_changes(state="ended", source="hardware")
    trials = [
        ended,
        ended,
        ended,
        ended.with_fault("Stopped."),
        ended.with_changes(source="dry run"),
    ]
    for index, trial in enumerate(trials):
        (tmp_path / str(index)).mkdir()
        save_trial(tmp_path / str(index), trial)
    return sorted(tmp_path.iterdir())


def read_outcomes(bags):
    return [(trial.success, trial.judged_by) for trial in map(load_trial, bags)]


def test_label_prompts_only_for_unlabelled_trials_and_saves_answers(bags, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("maybe\n Y\n\nno\nyes\nyes\n"))
    assert main(["label", str(bags[0].parent)]) == 0
    judged = [(True, "operator"), (None, "nobody"), (False, "operator")]
    assert read_outcomes(bags) == [*judged, (False, "nobody"), (None, "nobody")]
    assert "Labelled 2 of the 3" in capsys.readouterr().out


def test_label_correction_keeps_earlier_label(bags):
    for outcome in ("success", "failure"):
        assert main(["label", str(bags[0]), "--outcome", outcome]) == 0
    assert (load_trial(bags[0]).success, load_trial(bags[0]).earlier_labels) == (False, [True])


def test_label_trial_being_recorded_is_rejected(bags, monkeypatch, capsys):
    save_trial(bags[0], TRIAL.with_changes(source="hardware", state="running", phase="hold"))
    writer = BagWriter(bags[0], {})
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    assert main(["label", str(bags[0])]) == 0
    assert main(["label", str(bags[0]), "--outcome", "success"]) == 1
    writer.close()
    assert capsys.readouterr().err.count("still being recorded") == 2
    assert read_outcomes(bags[:1]) == [(None, "nobody")]


def test_label_outcome_for_many_trials_or_faulted_trial_is_rejected(bags):
    before = read_outcomes(bags)
    assert main(["label", str(bags[0].parent), "--outcome", "success"]) == 1
    assert main(["label", str(bags[3]), "--outcome", "success"]) == 1
    assert read_outcomes(bags) == before
