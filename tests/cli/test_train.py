import pytest

from separation.cli.commands import train
from separation.cli.main import main
from separation.registry import TASKS
from tests.policies.file_size_limit import limit_file_size

RECIPES = {name: recipe for task in TASKS.values() for name, recipe in task.load_recipes().items()}


@pytest.fixture
def training_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(train, "train_recipe", lambda task, *arguments: calls.append(arguments))
    return calls


@pytest.mark.parametrize("name", RECIPES)
def test_cli_no_options_passes_recipe_unchanged(training_calls, name):
    assert main(["train", name]) == 0
    assert training_calls == [(RECIPES[name], None)]


def test_cli_nested_options_override_recipe_fields(training_calls, tmp_path):
    options = ["--practice.learning-rate", "1e-4", "--randomisation.taxel-noise", "0", "5"]
    assert main(["train", "pellets", *options, "--seed", "7", "--out", str(tmp_path)]) == 0
    ((recipe, out),) = training_calls
    assert (recipe.practice.learning_rate, recipe.seed, out) == (1e-4, 7, tmp_path)
    assert recipe.randomisation.taxel_noise == (0, 5)
    assert recipe.teacher == RECIPES["pellets"].teacher


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("pelets", "pellets, "),
        ("pellets --practice.discount nan", "discount is nan"),
        ("pellets --teacher.episodes 2", "episodes is 2"),
        ("pellets --history 1", "history is 1"),
        ("pellets --name ../up", "give a file name"),
        ("pellets --randomisation.sensor-delay-s -1 0", "sensor_delay_s"),
        ("pellets --randomisation.taxel-noise 5 0", "taxel_noise"),
        ("pellets --out taken", "already exists"),
        ("pellets --out taken/pellets.onnx/below", "Cannot write"),
    ],
)
def test_cli_invalid_option_exits_with_one_line_error(
    arguments, expected_text, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/pellets.onnx").write_text("earlier")
    assert main(["train", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_text in line
    assert (tmp_path / "taken/pellets.onnx").read_text() == "earlier"


def test_cli_missing_library_error_names_train_extra(monkeypatch, capsys):
    monkeypatch.setattr(train, "TRAINING_LIBRARIES", ("not_installed",))
    assert main(["train", "pellets"]) == 1
    assert ".[train]" in capsys.readouterr().err


def test_cli_single_process_recipe_under_torchrun_is_rejected(monkeypatch, capsys):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert main(["train", "regrasp"]) == 1
    assert "without torchrun" in capsys.readouterr().err


TINY_BASELINE = "pellets-j --steps 16 --grasps 2 --environments 2 --rollout-ticks 8 --batch 16"


@pytest.mark.parametrize(
    ("arguments", "failed_name"),
    [
        (f"train {TINY_BASELINE}", "ppo.pt"),
        ("study regrasp --steps 32 --episodes 1", "sac-cnn-10.pt"),
    ],
)
def test_cli_failed_write_exits_with_one_error_line_and_no_partial_file(
    arguments, failed_name, tmp_path, capsys
):
    with limit_file_size(50_000):
        assert main([*arguments.split(), "--out", str(tmp_path)]) == 1
    (line,) = (line for line in capsys.readouterr().err.splitlines() if line and "%|" not in line)
    assert line.startswith(f"error: Cannot write {tmp_path / failed_name}")
    assert [path.name for path in tmp_path.iterdir()] == ["tensorboard"]
