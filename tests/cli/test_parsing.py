import pytest

from separation.cli.main import main


@pytest.mark.parametrize(
    ("command_line", "expected_texts"),
    [
        ("sim --target two", ["--target", "'two'"]),
        ("sim --fast", ["--fast"]),
        ("real --emulate --lockstep", ["--lockstep"]),
        ("dispense 2.5", ["invalid literal"]),
        ("doctor", ["--robot"]),
        ("train pellets --practise.steps 3", ["--practice.steps"]),
    ],
)
def test_cli_unparsable_arguments_exit_with_short_error_and_no_write(
    command_line, expected_texts, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(command_line.split()) == 1
    output, errors = capsys.readouterr()
    assert all(text in errors for text in [*expected_texts, "--help"])
    assert len(errors.splitlines()) < 25
    assert (output, list(tmp_path.iterdir())) == ("", [])
