import pytest

from separation.cli import main as cli


def create_failing_importer(cause):
    def import_module(name):
        raise ImportError("initialization failed") from cause

    return import_module


def test_cli_ctrl_c_during_extension_import_returns_interrupted(monkeypatch, capsys):
    monkeypatch.setattr(cli, "import_module", create_failing_importer(KeyboardInterrupt()))
    assert cli.main(["sim"]) == cli.EXIT_INTERRUPTED
    assert not capsys.readouterr().err


def test_cli_other_import_error_propagates(monkeypatch):
    monkeypatch.setattr(cli, "import_module", create_failing_importer(None))
    with pytest.raises(ImportError):
        cli.main(["sim"])
